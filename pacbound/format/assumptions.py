"""What a bound takes for granted. Each assumption is a code, with at most one value."""

import tomllib
from pathlib import Path

Assumptions = dict[str, str | int | None]
SENTENCES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def sentences(assumptions: Assumptions) -> tuple[str, ...]:
    shown = {code: f"{value:,}" if isinstance(value, int) else value for code, value in assumptions.items()}
    return tuple(
        SENTENCES.get(code, "Something that this release does not know.").replace("{}", value or "")
        for code, value in shown.items()
    )
