"""Room in a temporary file, for an array that is too large for memory."""

import shutil
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from pacbound.format.support.errors import InputError


def spooled(shape: tuple[int, ...], dtype: DTypeLike, size: int, what: str) -> np.ndarray:
    # Writing to a map on a full disk kills the process, with no exception to catch.
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:
        raise InputError(f"{what} needs {size >> 20:,} MB in {folder}, which has less. Set TMPDIR to a larger disk.")
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)
