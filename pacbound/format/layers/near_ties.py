"""Counting as an error whatever another machine's rounding could make one."""

from collections.abc import Iterator
from contextlib import contextmanager

from pacbound.format.layers import ties


@contextmanager
def spoiling_near_ties() -> Iterator[None]:
    """Inside a network too, where a layer makes a hard choice."""
    token = ties.spoiling.set(True)
    try:
        yield
    finally:
        ties.spoiling.reset(token)
