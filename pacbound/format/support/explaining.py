"""Explaining what is wrong with a user's file."""

from collections.abc import Iterable, Iterator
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


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Names for a message, which stays short however many there are."""
    texts = [str(name)[:60] for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")
