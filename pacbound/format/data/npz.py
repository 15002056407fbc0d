"""NumPy's archives. No object in one is unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from pacbound.format.data.arrays import Arrays
from pacbound.format.data.source import Request, Source
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing, reading


def open_npz(path: Path, request: Request) -> Source:
    with reading(path, "an .npz file"), zipfile.ZipFile(path) as archive:
        members = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    names = {name.lower(): name for name in members}

    def part(suffix: str) -> Source | None:
        x, y = names.get(f"x{suffix}"), names.get(f"y{suffix}")
        if not request.labelled and len(names) == 1:
            [x] = names.values()
        if not x or (request.labelled and not y):
            return None
        labels = _read(path, y) if y and request.labelled else None
        return Arrays(path.name, _read(path, x), labels, request)

    # As test data or new data, a file with both parts stands for its test part.
    source = next(filter(None, map(part, ("", "_test", "_train") if request.form else ("", "_train"))), None)
    if source is None:
        raise InputError(f"{path} has the arrays {listing(names.values())}. Name them x and y, or x_train and y_train.")
    if request.form is None:
        source.test = part("_test")
    if request.group:
        from pacbound.format.data.related import grouped

        if request.group.lower() not in names:
            raise InputError(f"{path} has no array '{request.group}' for --group. It has: {listing(names.values())}.")
        return grouped(source, _read(path, names[request.group.lower()]))
    return source


def _read(path: Path, name: str) -> np.ndarray:
    what = f"{name} in {path}"
    with reading(what, "an array"), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(f"{what} holds Python objects, which are unsafe to load. Save it as text or numbers.")
        if not shape or storage.check_size(shape, dtype, what) > archive.getinfo(f"{name}.npy").file_size:
            raise ValueError(f"its header promises shape {shape}, which the content does not match")
        if fortran:
            return read_array(file, (math.prod(shape[1:]), shape[0]), dtype, what).reshape(shape[::-1]).T
        return read_array(file, shape, dtype, what)


def read_array(file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike, what: str) -> np.ndarray:
    """The rest of a file, which must be exactly the array that its header promised."""
    array = storage.allocate(shape, dtype, what)
    for part in storage.batches(shape):
        raw = file.read(array[part].nbytes)
        if len(raw) < array[part].nbytes:
            raise InputError(f"{what} is cut short: its header promises shape {shape}. Get a new copy.")
        array[part] = np.frombuffer(raw, dtype).reshape(array[part].shape)
    if file.read(1):
        raise InputError(f"{what} is longer than the shape {shape} in its header. Get a new copy.")
    return array
