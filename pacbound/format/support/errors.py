"""The failures that a user can act on. Each message names the cause and the way out."""

import importlib
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from pydantic import ValidationError


class PacboundError(Exception):
    """Shown on the command line as one sentence, with no traceback."""


class InputError(PacboundError, ValueError):
    """An option, file or model that cannot be used."""


class DivergedError(PacboundError):
    """Training produced values that are not finite."""


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Names for a message, which stays short however many there are."""
    texts = [str(name)[:60] for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def first_problem(error: ValidationError) -> str:
    """Where a document first departs from its model, and how."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc'])) or 'the file'}: {problem['msg']}"


def refused_value(error: ValidationError) -> str:
    """To follow the name of an option."""
    problem = error.errors()[0]
    return f"cannot be {problem['input']!r:.200}: {problem['msg'].replace('Input should', 'it should')}"


@contextmanager
def reading(what: object, form: str) -> Iterator[None]:
    """Parsers raise errors of almost any type on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {what} as {form} ({error}). Check the file, or get a new copy.") from error


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:
        # This interpreter has pacbound already, so its pip adds the extra's dependencies and nothing else.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"pacbound[{extra}]"])
        raise InputError(f"This needs {module} ({error}). Run: {command}") from error
