"""Libraries that only some features need."""

import importlib
import shlex
import sys
from types import ModuleType

from pacbound.format.support.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:
        # This interpreter has pacbound already, so its pip adds the extra's dependencies and nothing else.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"pacbound[{extra}]"])
        raise InputError(f"This needs {module} ({error}). Run: {command}") from error
