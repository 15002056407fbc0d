"""How far a predicted number is from its target: the distance up to a cap, or whether it is beyond a tolerance."""

from typing import Any

import numpy as np

from pacbound.format.certificate import DatasetInfo
from pacbound.format.losses.limited import ALLOWANCE, Limited
from pacbound.format.losses.zero_one import ZeroOne
from pacbound.format.support.errors import InputError


def predicted(outputs: Any, data: DatasetInfo) -> Any:
    """In the target's own units."""
    centre, spread = data.target or (0, 1)
    return centre + spread * (outputs[:, 1] - outputs[:, 0])


class AbsoluteError(Limited):
    option = "cap"

    def __init__(self, data: DatasetInfo, model_options: dict[str, int]) -> None:
        super().__init__(data, model_options)
        self.limit = _declared(data.options.get(self.option))

    @staticmethod
    def targets(source: Any, rows: np.ndarray, selection: Any) -> tuple[Any, ...]:
        from pacbound.format.data.targets import split_and_targets

        return split_and_targets(source, rows, selection)

    @classmethod
    def describe(cls, left_out: np.ndarray, y: np.ndarray, classes: int, form: Any, options: Any) -> dict[str, Any]:
        from pacbound.format.data.targets import target_scale

        # The constant is the best of the percentiles.
        width, constants = _declared(getattr(options, cls.option)), np.sort(y)[np.arange(100) * len(y) // 100]
        least = min(float(cls._at(abs(y - constant), width).mean()) for constant in constants)
        return {"majority_error": least, "target": target_scale(left_out, form)}

    @staticmethod
    def _at(distances: np.ndarray, width: float) -> np.ndarray:
        return distances.clip(max=width)

    @property
    def allowance(self) -> float:
        """Rounding grows with the targets' spread. Beyond a hundredth of the limit, it would swamp the loss."""
        return ALLOWANCE * min(max(self.limit, self.data.target[1] if self.data.target else 0), 100 * self.limit)

    def of(self, outputs: Any, labels: Any) -> Any:
        return abs(predicted(outputs, self.data) - labels)


class _Beyond(AbsoluteError):
    option = "tolerance"

    @staticmethod
    def _at(distances: np.ndarray, width: float) -> np.ndarray:
        return distances > width

    def counted(self, losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A whole-numbered answer of a finished model is no accident of rounding, and is often just at the tolerance.
        exact = (losses == self.limit) & (self.data.target is None)
        return losses > self.limit, (losses + self.allowance > self.limit) & ~exact


class Tolerance(ZeroOne):
    """A rate of errors like any other, so it has the same bounds."""

    targets, describe = staticmethod(_Beyond.targets), _Beyond.describe

    def each(self, classifier: Any, x: Any, labels: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        return _Beyond(self.data, self.model_options).each(classifier, x, labels, device)


def _declared(width: Any) -> float:
    if not (isinstance(width, int | float) and 0 < width <= 1e30):
        raise InputError("The loss has no cap or tolerance.")
    return float(width)
