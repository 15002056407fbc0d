"""Test data and new data, prepared exactly as the certified examples were."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pacbound.format.certificate import DatasetInfo
from pacbound.format.data import controls
from pacbound.format.data.arrays import Arrays
from pacbound.format.data.opening import open_source
from pacbound.format.data.scaling import FIT_VALUES, ArraySchema, Scale, require_fitting
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError

# What a pretrained classifier predicts when it chooses an output that is none of the data's classes.
OTHER_CLASS = "(other)"


@dataclass(frozen=True)
class Inputs:
    """New examples, ready for the classifier, and for each its file's path or its row's number from 1."""

    x: np.ndarray
    names: list[str]


def prepare_inputs(info: DatasetInfo, data: Any, request: Request | None = None) -> Inputs:
    """`request` is the prior's."""
    source = open_source(
        data, None, replace(request or Request(), format=info.format, labelled=False, form=Form.of(info))
    )
    check_alike(source, info)
    x = source.prepare(Form.of(info), np.arange(len(source)))
    if info.options.get("shuffle_pixels"):
        controls.shuffle_pixels(x)
    return Inputs(x, [source.row_name(row) for row in range(len(source))])


def check_alike(source: Source, info: DatasetInfo) -> None:
    if (source.kind == "table") != (info.kind == "table"):
        wanted = "a table with the same columns" if info.kind == "table" else "arrays or images"
        raise InputError(f"{source.name} is not in the form of the certified data. Give {wanted}.")
    if isinstance(source, Arrays):
        _check_arrays(source, Form.of(info))


def _check_arrays(source: Arrays, form: Form) -> None:
    x, shape, images = source.x, form.input_shape, len(form.input_shape) >= 3
    if [side for side in x.shape[1:] if side != 1] != [side for side in shape if side != 1]:
        raise InputError(
            f"{source.name} has examples of shape {x.shape[1:]}, but the classifier takes {shape}. "
            "The first axis must count the examples."
        )
    if form.input_dtype not in ("float32", x.dtype):
        with np.errstate(invalid="ignore"):
            parts = (source.finite(np.arange(part.start, part.stop)) for part in storage.batches(x.shape))
            if not all(np.array_equal(part.astype(form.input_dtype), part) for part in parts):
                raise InputError(
                    f"{source.name} holds {x.dtype.name} values that are not {form.input_dtype}, as the certified "
                    "examples were. Give it in the same type and range."
                )
    if form.input_dtype == "float32" and images and x.dtype == np.uint8:
        raise InputError(
            f"{source.name} holds 8-bit pixels, and the certified images were floats. Convert it as they were."
        )
    if form.input_dtype == "float32" and images and form.preparation is not None:
        require_fitting(bool(scales := form.read(ArraySchema).scales))
        _check_range(source, scales[0])


def _check_range(source: Arrays, scale: Scale) -> None:
    """Images come in a few conventions, such as 0 to 1 and 0 to 255, and a classifier knows only one."""
    x = source.finite(np.arange(0, len(source), math.ceil(source.x.size / FIT_VALUES)))
    low, high = scale.centre, scale.centre + scale.spread
    outside = np.mean((x < low - scale.spread / 4) | (x > high + scale.spread / 2))
    if outside > 0.03 or 0 < float(x.max()) - float(x.min()) < scale.spread / 50:
        raise InputError(
            f"The pixels of {source.name} run from {x.min():.4g} to {x.max():.4g}, and the certified images were in "
            f"the range {low:.4g} to {high:.4g}. Scale them as those were."
        )
