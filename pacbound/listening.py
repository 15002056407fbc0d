"""Following the progress of long work, or silencing its notes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pacbound.format.support import progress


@contextmanager
def listening(listener: Callable[[str, int, int], None]) -> Iterator[None]:
    token = progress.listener.set(listener)
    try:
        yield
    finally:
        progress.listener.reset(token)


@contextmanager
def quietly() -> Iterator[None]:
    """For a reading of the data that the user did not ask for, whose notes would mislead or repeat."""
    before, progress.log.disabled = progress.log.disabled, True
    try:
        yield
    finally:
        progress.log.disabled = before
