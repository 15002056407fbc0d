"""How long work tells its caller where it is. The library itself prints nothing."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

# Whatever the user should be told goes here: `info` for news, `warning` for a change to what they asked for.
log = logging.getLogger("pacbound")

# Called with a stage's name, the work done and the work in all. A stage ends with done == total.
listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def report(stage: str, done: int, total: int) -> None:
    """A stage with no name is not shown."""
    if stage and (listen := listener.get()):
        listen(stage, done, total)


def track[T](items: Sequence[T], stage: str) -> Iterator[T]:
    try:
        for done, item in enumerate(items):
            report(stage, done, len(items))
            yield item
    finally:
        report(stage, len(items), len(items))
