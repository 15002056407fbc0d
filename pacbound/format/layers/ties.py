"""Hard choices inside a network that another machine's rounding could reverse."""

import math
from contextvars import ContextVar
from typing import Any

from pacbound.format.evaluation import NEAR_TIE

spoiling: ContextVar[bool] = ContextVar("spoiling", default=False)


def spoil_near_ties(output: Any, gap: Any, scale: Any) -> Any:
    """For a layer that makes hard choices, each won by `gap` among scores of size `scale` (examples first).

    While errors are counted for a new certificate, an example with a near-tie becomes NaN, which is an error.
    """
    if not spoiling.get():
        return output
    unsafe = ~(gap > NEAR_TIE * scale).reshape(len(output), -1).all(dim=1)
    return output.masked_fill(unsafe.view(-1, *[1] * (output.ndim - 1)), math.nan)
