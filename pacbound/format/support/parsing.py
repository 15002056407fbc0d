"""What the readers of files say when they fail."""

from collections.abc import Iterator
from contextlib import contextmanager

from pacbound.format.support.errors import InputError


@contextmanager
def reading(what: object, form: str) -> Iterator[None]:
    """Parsers raise errors of almost any type on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {what} as {form} ({error}). Check the file, or get a new copy.") from error
