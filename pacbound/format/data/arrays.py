"""Examples that are already arrays. Layout and type follow from the array's shape and dtype, never its values."""

import math
from typing import Any

import numpy as np

from pacbound.format.data.labels import as_labels
from pacbound.format.data.scaling import Scale, rescaled
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError
from pacbound.format.support.records import Count, Record

CHANNELS = (1, 3, 4)
FIT_VALUES = 1 << 24


class ArraySchema(Record):
    # The number of features, when examples are vectors.
    numeric: Count
    scales: tuple[Scale, ...]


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


def _channels_first(x: np.ndarray) -> np.ndarray:
    if x.ndim == 1:
        return x[:, None]
    if x.ndim == 3 and (x.dtype == np.uint8 or x.shape[1] == x.shape[2]):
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
        self._x, self._new = _channels_first(x), request.form is not None
        if request.labelled:
            self.labels = as_labels(as_array(y, f"y in {name}"), self)
        self._as_given = Form(self._x.shape[1:], "float32")
        if x.dtype == np.uint8:
            self._as_given = Form(self._x.shape[1:], "uint8")
        elif x.dtype.kind in "iu" and x.ndim == 2:
            self._as_given = Form(self._x.shape[1:], "int64")
        self.needs_split = request.rescale and self._as_given.input_dtype == "float32"
        self.assumptions = ("The arrays' shape and type were fixed without seeing the certified examples.",)

    def __len__(self) -> int:
        return len(self._x)

    def place(self, row: int) -> str:
        return f"index {row} of {self.name}"

    def contents(self, sample: np.ndarray) -> np.ndarray:
        return self._x

    def fit(self, rows: np.ndarray) -> Form:
        if not self.needs_split:
            return self._as_given
        shape = self._as_given.input_shape
        x = self._finite(rows[: FIT_VALUES // math.prod(shape)])
        scales = [Scale.unit(x)] if len(shape) >= 3 else [Scale.standard(values) for values in np.moveaxis(x, -1, 0)]
        schema = ArraySchema(numeric=shape[0] if len(shape) == 1 else 0, scales=tuple(scales))
        return Form(shape, "float32", schema.model_dump(mode="json"))

    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        shape = self._x.shape[1:]
        if [side for side in shape if side != 1] != [side for side in form.input_shape if side != 1]:
            raise InputError(
                f"{self.name} has examples of shape {shape}, but the classifier takes {form.input_shape}. "
                "The first axis must count the examples."
            )
        if self._x.dtype == np.uint8 and form.input_dtype == "float32" and len(form.input_shape) >= 3:
            raise InputError(
                f"{self.name} holds 8-bit pixels, and the certified images were floats. Convert it as they were."
            )
        scales = None
        if form.input_dtype == "float32" and form.preparation is not None:
            scales = form.read(ArraySchema).scales
            form.check(len(scales) in (1, *form.input_shape[-1:]))
            if self._new and len(form.input_shape) >= 3:
                self._check_range(scales[0], rows)
        out = storage.allocate((len(rows), *form.input_shape), form.input_dtype, self.name)
        for part in storage.batches(out.shape):
            x = self._finite(rows[part]).reshape(-1, *form.input_shape)
            with np.errstate(over="ignore", invalid="ignore"):
                out[part] = rescaled(x, scales) if scales else x
            if form.input_dtype != "float32" and x.dtype != out.dtype and not np.array_equal(out[part], x):
                raise InputError(
                    f"{self.name} holds {x.dtype.name} values that are not {form.input_dtype}, as the certified "
                    "examples were. Give it in the same type and range."
                )
        return out

    def _check_range(self, scale: Scale, rows: np.ndarray) -> None:
        """Images come in a few conventions, such as 0 to 1 and 0 to 255, and a classifier knows only one."""
        x = self._finite(rows[:: math.ceil(len(rows) * self._x[0].size / FIT_VALUES)])
        low, high = scale.centre, scale.centre + scale.spread
        outside = np.mean((x < low - scale.spread / 4) | (x > high + scale.spread / 2))
        if outside > 0.03 or 0 < float(x.max()) - float(x.min()) < scale.spread / 50:
            raise InputError(
                f"The pixels of {self.name} run from {x.min():.4g} to {x.max():.4g}, and the certified images were in "
                f"the range {low:.4g} to {high:.4g}. Scale them as those were."
            )

    def _finite(self, rows: np.ndarray) -> np.ndarray:
        x = self._x[rows]
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            row, *position = np.argwhere(~np.isfinite(x))[0].tolist()
            raise InputError(
                f"There is {x[(row, *position)]} at {self.place(rows[row])}, position {position}. Replace it with a "
                "constant, or give the data as a table, where values may be missing."
            )
        return x
