"""The kinds of loss whose mean a certificate can bound."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pacbound.format.support.registry import Kind, Registry


class Loss(ABC):
    @abstractmethod
    def each(self, classifier: Any, x: Any, labels: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each example's loss as it is computed here, and the most that another machine's rounding could make it."""

    @abstractmethod
    def figures(self, total: int, n: int, c: float, exact: bool, added: float) -> dict[str, Any]:
        """A certificate's figures, from the total loss and the complexity c in nats. Each bound has `added` on top."""


LOSSES = Registry[Loss](__name__, Kind("zero-one", "zero_one:ZeroOne"))
