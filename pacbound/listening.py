"""Following the progress of long work."""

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
