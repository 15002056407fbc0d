"""A torch Dataset, or any other sequence of (input, label) pairs."""

from typing import Any

import numpy as np
from PIL import Image

from pacbound.format.data.arrays import Arrays, as_array
from pacbound.format.data.images.decoding import Images
from pacbound.format.data.labels import as_labels
from pacbound.format.data.source import Request, Source
from pacbound.format.support import progress, storage
from pacbound.format.support.errors import InputError

REREAD_ITEMS = 32


def open_items(dataset: Any, request: Request) -> Source:
    name, size = type(dataset).__name__, len(dataset)
    if not size:
        raise InputError(f"{name} has no examples.")

    def pair(index: int) -> tuple[Any, Any]:
        item = dataset[index]
        if isinstance(item, tuple | list) and len(item) == 2:
            return item[0], item[1]
        if request.labelled:
            raise InputError(f"Item {index} of {name} is a {type(item).__name__}. Make each a pair (input, label).")
        return item[0] if isinstance(item, tuple) else item, None

    def array(index: int, part: int) -> np.ndarray:
        return as_array(pair(index)[part], f"Item {index} of {name}")

    for index in range(min(size, REREAD_ITEMS)):
        if not all(_equal(array(index, part), array(index, part)) for part in (0, 1)):
            raise InputError(
                f"Item {index} of {name} differs each time that it is read. Errors must be counted on fixed examples: "
                "take the random augmentation out of its transform."
            )

    pictures = isinstance(pair(0)[0], Image.Image)
    first = array(0, 0)
    if first.dtype.kind not in "biuf":
        raise InputError(f"The inputs in {name} are not numbers or images. Give text as a table or a DataFrame.")
    x = None if pictures else storage.allocate((size, *first.shape), first.dtype, name)
    y = []
    for index in progress.track(range(size), f"Reading {name}"):
        given, label = pair(index)
        y.append(label.tolist() if hasattr(label, "tolist") else label)
        if x is not None:
            given = as_array(given, f"Item {index} of {name}")
            if (given.shape, given.dtype) != (first.shape, first.dtype):
                raise InputError(
                    f"Item {index} of {name} is {given.dtype.name} of shape {given.shape}, but item 0 is "
                    f"{first.dtype.name} of shape {first.shape}. Resize or pad them all to a fixed shape."
                )
            x[index] = given
    if x is not None:
        return Arrays(name, x, y, request)
    source = Images(name, [str(row + 1) for row in range(size)], lambda index: pair(index)[0], request)
    if request.labelled:
        source.labels = as_labels(as_array(y, f"The labels of {name}"), source)
    return source


def _equal(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
