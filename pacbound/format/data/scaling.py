"""Bringing numbers to a common scale.

Applying a scale takes only correctly rounded operations, so prepared inputs are the same bits on every machine.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pacbound.format.data.source import Form, Source
from pacbound.format.support.errors import InputError
from pacbound.format.support.records import Count, Record

FIT_VALUES = 1 << 24
TAIL = 0.01
# Beyond this, squares overflow.
LARGEST = 1e150


class Scale(Record):
    """x becomes (clip(x, low, high) - centre) / spread, and a missing value becomes 0."""

    low: float
    high: float
    centre: float
    spread: Annotated[float, Field(gt=0)]

    @classmethod
    def standard(cls, values: np.ndarray) -> Self:
        """Mean 0 and deviation 1, after clipping, so that a few huge values do not flatten all the others."""
        values = np.sort(values.astype(np.float64).clip(-LARGEST, LARGEST), axis=None)
        tail = int(TAIL * len(values))
        low, high = values[tail], values[-1 - tail]
        if low == high:
            low, high = values[0], values[-1]
        low, high = low - (high - low) / 2, high + (high - low) / 2
        values = values.clip(low, high)
        centre = _mean(values)
        spread = math.sqrt(_mean(np.square(values - centre))) if low < high else 0
        return cls(low=low, high=high, centre=centre, spread=spread or 1)

    @classmethod
    def unit(cls, values: np.ndarray) -> Self:
        """The range 0 to 1, as 8-bit pixels get."""
        low, high = np.clip([float(values.min()), float(values.max())], -LARGEST, LARGEST)
        return cls(low=low - (high - low), high=high + (high - low), centre=low, spread=high - low or 1)


def _mean(values: np.ndarray) -> float:
    # The last bits of NumPy's sum depend on the order of addition, which differs between processors.
    return math.fsum((values / len(values)).tolist())


def rescaled(x: np.ndarray, scales: tuple[Scale, ...]) -> np.ndarray:
    """Apply one scale to everything, or one to each position of the last axis."""
    low, high, centre, spread = np.array([(s.low, s.high, s.centre, s.spread) for s in scales]).reshape(-1, 4).T
    with np.errstate(over="ignore"):
        return np.nan_to_num(((x.astype(np.float64).clip(low, high) - centre) / spread).astype(np.float32), copy=False)


class ArraySchema(Record):
    # The number of features, when examples are vectors.
    numeric: Count
    scales: tuple[Scale, ...]


def fit_arrays(x: np.ndarray) -> Form:
    """Images get one scale, and any other examples get one for each position of their last axis."""
    shape = x.shape[1:]
    scales = [Scale.unit(x)] if len(shape) >= 3 else [Scale.standard(values) for values in np.moveaxis(x, -1, 0)]
    schema = ArraySchema(numeric=shape[0] if len(shape) == 1 else 0, scales=tuple(scales))
    return Form(shape, "float32", schema.model_dump(mode="json"))


def array_scaler(form: Form) -> Callable[[np.ndarray], np.ndarray]:
    scales = form.read(ArraySchema).scales
    require_fitting(len(scales) in (1, *form.input_shape[-1:]))
    return partial(rescaled, scales=scales)


def require_fitting(fits: bool) -> None:
    if not fits:
        raise InputError("The certificate is damaged: dataset.preparation does not give its input shape and type.")


def not_finite(source: Source, x: np.ndarray, rows: np.ndarray) -> InputError:
    row, *position = np.argwhere(~np.isfinite(x))[0].tolist()
    return InputError(
        f"There is {x[(row, *position)]} at {source.place(rows[row])}, position {position}. Replace it with a "
        "constant, or give the data as a table, where values may be missing."
    )
