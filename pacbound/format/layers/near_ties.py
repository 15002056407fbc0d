"""Counting as an error whatever another machine's rounding could make one."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pacbound.format.evaluation import NEAR_TIE
from pacbound.format.layers import ties


def _spoiled(output: Any, gap: Any, scale: Any) -> Any:
    """An example with a near-tie becomes NaN, which is an error."""
    unsafe = ~(gap > NEAR_TIE * scale).reshape(len(output), -1).all(dim=1)
    return output.masked_fill(unsafe.view(-1, *[1] * (output.ndim - 1)), math.nan)


@contextmanager
def spoiling_near_ties() -> Iterator[None]:
    """Inside a network too, where a layer makes a hard choice."""
    token = ties.spoiler.set(_spoiled)
    try:
        yield
    finally:
        ties.spoiler.reset(token)
