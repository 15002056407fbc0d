"""Losses of a classifier's probabilities, which are the softmax of its logits. An unknown class loses the most."""

import math
from typing import Any

import numpy as np
from scipy.special import softmax

from pacbound.format.certificate import DatasetInfo
from pacbound.format.evaluation import library_of
from pacbound.format.losses.limited import Limited
from pacbound.format.support.errors import InputError


def _chances(outputs: Any, labels: Any) -> tuple[Any, Any]:
    """Of every class, and of the right one."""
    xp = library_of(outputs)
    chances = softmax(outputs, axis=1) if xp is np else outputs.softmax(dim=1)
    return chances, (chances * (xp.arange(chances.shape[1], device=chances.device) == labels[:, None])).sum(1)


def _shares(y: np.ndarray) -> np.ndarray:
    return np.bincount(y[y >= 0]) / len(y)


class Brier(Limited):
    """The squared distance to the label, summed over the classes. With two, that is twice scikit-learn's score."""

    limit = 2.0

    @classmethod
    def describe(cls, left_out: np.ndarray, y: np.ndarray, classes: int, form: Any, options: Any) -> dict[str, Any]:
        return {"majority_error": max(0.0, 1 - float(np.square(_shares(y)).sum()))}

    def of(self, outputs: Any, labels: Any) -> Any:
        chances, right = _chances(outputs, labels)
        return (chances**2).sum(1) - 2 * right + 1 + (labels < 0)


class LogLoss(Limited):
    """In nats, of (1 - a) p + a / K for the declared smoothing a."""

    def __init__(self, data: DatasetInfo, model_options: dict[str, int]) -> None:
        super().__init__(data, model_options)
        if not (isinstance(smoothing := data.options.get("smoothing"), float) and 0 < smoothing < 1 and data.classes):
            raise InputError("The loss has no smoothing.")
        self.smoothing, self.limit = smoothing, math.log(len(data.classes) / smoothing)

    @classmethod
    def describe(cls, left_out: np.ndarray, y: np.ndarray, classes: int, form: Any, options: Any) -> dict[str, Any]:
        return {"majority_error": abs(sum(share * math.log(share) for share in _shares(y).tolist() if share))}

    def of(self, outputs: Any, labels: Any) -> Any:
        return -library_of(outputs).log((1 - self.smoothing) * _chances(outputs, labels)[1] + math.exp(-self.limit))
