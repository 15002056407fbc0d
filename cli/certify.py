"""pacbound compute, verify and schema."""

import itertools
import json
from pathlib import Path
from typing import Annotated, Any

import typer

import pacbound
from pacbound import files

from . import terminal
from .options import Config, Json, Report, with_options


@with_options()
def compute(
    config: Config = None,
    out: Annotated[
        Path | None, typer.Option(help="Where to save the certificate. The default is a new file here.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train a classifier, and prove a bound on its error. Whatever you leave out is searched for."""
    files.check_writable(out or _unused_path(), config)
    with terminal.working():
        certified = pacbound.compute(config=config, out=out, **options)
    if out is None and terminal.LEADER:
        certified.save(out := _unused_path(reserve=True))
    if as_json:
        terminal.emit(certified.to_json())
    else:
        terminal.show_certificate(certified)
    (terminal.note if as_json else terminal.say)(f"Saved the certificate to {out} after {certified.seconds:.0f} s.")


def _unused_path(reserve: bool = False) -> Path:
    for path in (Path(f"pacbound-report{f'-{number}' * (number > 1)}.json") for number in itertools.count(1)):
        try:
            if reserve:
                path.touch(exist_ok=False)
            if reserve or not path.exists():
                return path
        except FileExistsError:
            continue
    raise AssertionError


@with_options("dataset", "data_dir", "model", "prior_weights", "device")
def verify(report: Report, as_json: Json = False, **options: Any) -> None:
    """Check a certificate against the data. Exits 0 if its claim holds, 1 if not, and 2 for unreadable input."""
    with terminal.working():
        verdict = pacbound.verify(report, **{name: value for name, value in options.items() if value is not None})
    if as_json:
        terminal.emit(
            json.dumps({"holds": bool(verdict), "errors": verdict.errors, "problems": verdict.problems}) + "\n"
        )
    elif verdict:
        from pacbound.reporting import wording

        terminal.say(f"Verified: the decoded classifier makes {verdict.errors:,} errors, within the claim.", "green")
        terminal.say(wording.guarantee(verdict.certificate), "bold")
        for remark in wording.remarks(verdict.certificate):
            terminal.say(remark)
    else:
        terminal.say("Not verified. " + " ".join(verdict.problems), "red")
    raise typer.Exit(0 if verdict else 1)


def schema() -> None:
    """Print the JSON Schema of a certificate."""
    terminal.emit(json.dumps(pacbound.Certificate.model_json_schema(), indent=2) + "\n")
