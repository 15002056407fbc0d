"""Room for arrays: in memory when they are small, in a temporary file when they are large."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from pacbound.format.limits import MAX_EXAMPLE_VALUES, MAX_ROWS
from pacbound.format.support.errors import InputError

MAX_BYTES = 256 << 30
SPOOL_BYTES = 256 << 20
BATCH_VALUES = 1 << 22


def check_size(shape: tuple[int, ...], dtype: DTypeLike, what: str) -> int:
    """The bytes that such an array takes, if it is within the limits."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if min(shape) < 0 or shape[0] > MAX_ROWS or math.prod(shape[1:]) > MAX_EXAMPLE_VALUES or size > MAX_BYTES:
        raise InputError(
            f"{what} has shape {shape}. The limits are {MAX_ROWS:,} examples, {MAX_EXAMPLE_VALUES:,} values in each "
            f"and {MAX_BYTES >> 30} GB in all. Use fewer or smaller examples."
        )
    return size


def allocate(shape: tuple[int, ...], dtype: DTypeLike, what: str) -> np.ndarray:
    """An array of zeros."""
    if (size := check_size(shape, dtype, what)) <= SPOOL_BYTES:
        return np.zeros(shape, dtype)
    from pacbound.format.support.spooling import spooled

    return spooled(shape, dtype, size, what)


def batches(shape: tuple[int, ...]) -> Iterator[slice]:
    """Slices of the first axis, each small enough to work on in memory."""
    step = max(1, BATCH_VALUES // max(1, math.prod(shape[1:])))
    return (slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step))
