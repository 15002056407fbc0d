"""The failures that a user can act on. Each message names the cause and the way out."""

import importlib
from types import ModuleType


class PacboundError(Exception):
    """Shown on the command line as one sentence, with no traceback."""


class InputError(PacboundError, ValueError):
    """An option, file or model that cannot be used."""


class DivergedError(PacboundError):
    """Training produced values that are not finite."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"This needs {module} ({error}). In pacbound's source folder, run: pip install '.[{extra}]'"
        ) from error
