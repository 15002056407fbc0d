"""The kinds of loss whose mean a certificate can bound. Checking their arithmetic does not wait for torch."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.support.registry import Kind, Registry


class Loss(ABC):
    # Splits the rows and reads their labels, unless those are classes.
    targets: ClassVar[Any] = None
    limit = 1.0

    def __init__(self, data: DatasetInfo, model_options: dict[str, int]) -> None:
        self.data, self.model_options = data, model_options

    @classmethod
    @abstractmethod
    def describe(cls, left_out: np.ndarray, y: np.ndarray, classes: int, form: Any, options: Any) -> dict[str, Any]:
        """The fields of `DatasetInfo` that follow from the labels of the left-out rows and of the certified ones."""

    @abstractmethod
    def each(self, classifier: Any, x: Any, labels: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each example's loss as it is computed here, and the most that another machine's rounding could make it."""

    @abstractmethod
    def figures(self, claim: Certificate, c: float, exact: bool) -> dict[str, Any]:
        """The fields that follow from the claimed losses and the complexity c in nats."""

    def exceeded(self, claim: Certificate, losses: np.ndarray) -> list[str]:
        if (errors := int((losses >= self.limit).sum())) > claim.train_errors:
            return [f"The classifier makes {errors:,} errors, and the certificate claims {claim.train_errors:,}."]
        return []


LOSSES = Registry[Loss](
    __name__,
    Kind("zero-one", "zero_one:ZeroOne"),
    Kind("mae", "regression:AbsoluteError"),
    Kind("tolerance", "regression:Tolerance"),
    Kind("brier", "probabilities:Brier"),
    Kind("log", "probabilities:LogLoss"),
    Kind("bits-per-token", "language:BitsPerToken"),
)


def loss_of(data: DatasetInfo, model_options: dict[str, int]) -> Loss:
    return LOSSES[str(data.options.get("loss", "zero-one"))](data, model_options)
