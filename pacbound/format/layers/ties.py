"""Hard choices inside a network. While a certificate is made, near_ties.py spoils those that rounding could reverse."""

from contextvars import ContextVar
from typing import Any

# It gets a layer's output, the gaps by which its choices were won, and the size of their scores (examples first).
spoiler: ContextVar[Any] = ContextVar("spoiler", default=lambda output, gap, scale: output)
