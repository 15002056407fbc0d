"""Examples that are already arrays. Layout and type follow from the array's shape and dtype, never its values."""

from typing import Any

import numpy as np

from pacbound.format.data.labels import as_labels
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError

CHANNELS = (1, 3, 4)


def as_array(values: Any, what: str) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    if hasattr(values, "toarray"):
        raise InputError(f"{what} is a sparse matrix. Pass it through .toarray() first.")
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not an array ({error}). Give every example the same shape.") from error


def channels_first(x: np.ndarray) -> np.ndarray:
    if x.ndim == 1 or (x.ndim == 3 and (x.dtype == np.uint8 or x.shape[1] == x.shape[2])):
        return x[:, None]
    if x.ndim == 4 and x.shape[3] in CHANNELS and x.shape[1] not in CHANNELS:
        return x.transpose(0, 3, 1, 2)
    return x


class Arrays(Source):
    def __init__(self, name: str, x: Any, y: Any, request: Request) -> None:
        self.name, self.kind = name, "arrays"
        x = as_array(x, f"x in {name}")
        if x.dtype.kind not in "biuf":
            raise InputError(f"x in {name} holds {x.dtype.name}, not numbers. Give text as a table or a DataFrame.")
        if x.ndim == 0 or x.size == 0:
            raise InputError(f"x in {name} has shape {x.shape}, so there are no examples. Its first axis counts them.")
        storage.check_size(x.shape, x.dtype, f"x in {name}")
        self.given, self.x = x, channels_first(x)
        if request.labelled:
            self.labels = as_labels(as_array(y, f"y in {name}"), self)
        tokens = x.dtype.kind in "iu" and x.ndim == 2
        self._as_given = Form(self.x.shape[1:], "uint8" if x.dtype == np.uint8 else "int64" if tokens else "float32")
        self.needs_split = request.rescale and self._as_given.input_dtype == "float32"
        self.assumptions = {"array-shape": None}

    def __len__(self) -> int:
        return len(self.x)

    def place(self, row: int) -> str:
        return f"index {row} of {self.name}"

    def contents(self, sample: np.ndarray) -> np.ndarray:
        return self.x

    def fit(self, rows: np.ndarray) -> Form:
        if not self.needs_split:
            return self._as_given
        from pacbound.format.data.scaling import FIT_VALUES, fit_arrays

        return fit_arrays(self.finite(rows[: FIT_VALUES // self.x[0].size]))

    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        out, scaled = storage.allocate((len(rows), *form.input_shape), form.input_dtype, self.name), None
        if form.input_dtype == "float32" and form.preparation is not None:
            from pacbound.format.data.scaling import array_scaler

            scaled = array_scaler(form)
        for part in storage.batches(out.shape):
            x = self.finite(rows[part]).reshape(-1, *form.input_shape)
            with np.errstate(over="ignore", invalid="ignore"):
                out[part] = scaled(x) if scaled else x
        return out

    def finite(self, rows: np.ndarray) -> np.ndarray:
        x = self.x[rows]
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            from pacbound.format.data.scaling import not_finite

            raise not_finite(self, x, rows)
        return x
