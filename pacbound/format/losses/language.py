"""A document's bits per token. The model's outputs are its smoothed log-probabilities at the scored positions."""

import math
from typing import Any

import numpy as np

from pacbound.format.certificate import DatasetInfo
from pacbound.format.losses.limited import Limited
from pacbound.format.support.errors import InputError

# A share of 2^-smoothing is spread evenly over the vocabulary. A model that is left unchanged has this one.
USUAL_SMOOTHING, MOST_SMOOTHING = 10, 20


def smoothing_of(model_options: dict[str, int]) -> int:
    if not 1 <= (smoothing := model_options.get("smoothing", USUAL_SMOOTHING)) <= MOST_SMOOTHING:
        raise InputError(f"The option smoothing runs from 1 to {MOST_SMOOTHING}, so it cannot be {smoothing}.")
    return smoothing


def vocabulary_of(data: Any) -> int:
    """`data` is a dataset's description, or its form."""
    if not (isinstance(size := (data.preparation or {}).get("vocabulary"), int) and 1 < size < 1 << 24):
        raise InputError("A language model needs documents. Give --tokenizer.")
    return size


class BitsPerToken(Limited):
    def __init__(self, data: DatasetInfo, model_options: dict[str, int]) -> None:
        super().__init__(data, model_options)
        self.smoothing, self.vocabulary = smoothing_of(model_options), vocabulary_of(data)
        self.limit = math.log2(self.vocabulary) + self.smoothing

    @staticmethod
    def targets(source: Any, rows: np.ndarray, selection: Any) -> tuple[Any, ...]:
        from pacbound.format.data.splits import split_rows

        left_out, certified = split_rows(source, rows, selection, fits_classes=False)
        return left_out, certified, np.zeros(len(left_out) + len(certified), np.int64), (), ()

    @classmethod
    def describe(cls, left_out: np.ndarray, y: np.ndarray, classes: int, form: Any, options: Any) -> dict[str, Any]:
        return {"majority_error": math.log2(vocabulary_of(form))}

    @property
    def range(self) -> float:
        """As in SubLoRA (Lotfi et al. 2024)."""
        return math.log2(1 + (2**self.smoothing - 1) * self.vocabulary)

    def of(self, outputs: Any, labels: Any) -> Any:
        return outputs.mean(1) / -math.log(2)
