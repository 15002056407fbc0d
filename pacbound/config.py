"""Presets and TOML files of options."""

import tomllib
from importlib import resources
from typing import Any

from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path
from pacbound.settings import given

MAX_FILE_BYTES = 1 << 20


def presets() -> list[str]:
    entries = resources.files("pacbound.configs").iterdir()
    return sorted(entry.name.removesuffix(".toml") for entry in entries if entry.name.endswith(".toml"))


def with_config(config: StrPath | None, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a preset or a TOML file, overridden by those in `options` that are not None."""
    stored, options = {} if config is None else _read(config), given(options)
    # These describe one quantizer, so choosing another on the command line drops the file's.
    if "levels" in options and stored.get("quantizer") in ("lattice", "tree"):
        stored = {name: value for name, value in stored.items() if name not in ("quantizer", "step")}
    if "quantizer" in options or "step" in options:
        chosen = options.get("quantizer", "lattice")
        for name in ("levels",) * (chosen in ("lattice", "tree")) + ("step",) * (chosen != "lattice"):
            stored.pop(name, None)
        stored.pop("quantizer", None)
    model = options.get("model", stored.get("model"))
    if not (isinstance(model, str | list | None) and model == stored.get("model")):
        stored.pop("model_options", None)
    return stored | options


def _read(config: StrPath) -> dict[str, Any]:
    source = (
        resources.files("pacbound.configs") / f"{config}.toml"
        if isinstance(config, str) and config in presets()
        else as_path(config)
    )
    if not source.is_file():
        raise InputError(f"{config} is neither a TOML file nor a preset. The presets are: {', '.join(presets())}.")
    try:
        with source.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
        if len(raw) > MAX_FILE_BYTES:
            raise InputError(f"it is over {MAX_FILE_BYTES >> 20} MB")
        table = tomllib.loads(raw.decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {config} as TOML: {error}.") from error
    return {name.lower().replace("-", "_"): value for name, value in table.items()}
