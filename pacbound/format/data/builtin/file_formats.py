"""The file formats of the built-in datasets. None of them can run code."""

import codecs
import gzip
import io
import math
import pickle
import pickletools
import struct
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pacbound.format.data.npz import read_array
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import reading

MAX_BUILTIN_BYTES = 512 << 20
CIFAR_SHAPE = (3, 32, 32)


def _check_builtin_size(size: int, what: object) -> None:
    if size > MAX_BUILTIN_BYTES:
        raise InputError(f"{what} claims {size >> 20:,} MB, more than any built-in dataset. Get a new copy.")


def read_idx(path: Path, axes: int) -> np.ndarray:
    with reading(path, "an IDX file"), path.open("rb") as raw:
        # Browsers unpack a .gz and keep its name, so the name does not tell.
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        if file.read(4) != bytes([0, 0, 8, axes]):
            raise ValueError(f"it does not start as an array of bytes with {axes} axes does")
        shape = struct.unpack(f">{axes}I", file.read(4 * axes))
        _check_builtin_size(math.prod(shape), path)
        return read_array(file, shape, np.uint8, str(path))


def read_cifar_binary(path: Path, label_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    with reading(path, "a CIFAR batch"):
        _check_builtin_size(path.stat().st_size, path)
        records = np.fromfile(path, np.uint8).reshape(-1, label_bytes + math.prod(CIFAR_SHAPE))
        return records[:, label_bytes:].reshape(-1, *CIFAR_SHAPE), records[:, label_bytes - 1]


class _Pickled:
    """Stands in for NumPy's array and dtype, whose own unpickling trusts the sizes and types that it is given."""

    state: tuple[Any, ...]

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _CifarUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Pickled
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: codecs.encode(text, "latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not allowed")


def read_cifar_pickle(path: Path, key: str) -> tuple[np.ndarray, np.ndarray]:
    with reading(path, "a CIFAR batch"):
        _check_builtin_size(path.stat().st_size, path)
        raw = path.read_bytes()
        # The unpickler allocates whatever a length or an index in the file asks for. This pass checks them first.
        if any(code.name.endswith("PUT") and int(index or 0) > len(raw) for code, index, _ in pickletools.genops(raw)):
            raise ValueError("it refers to more objects than it holds")
        loaded = _CifarUnpickler(io.BytesIO(raw), encoding="bytes").load()
        batch = {name.decode() if isinstance(name, bytes) else name: value for name, value in loaded.items()}
        _, shape, _, fortran, pixels = batch["data"].state
        x = np.frombuffer(pixels, np.uint8).reshape(shape, order="F" if fortran else "C")
        return x.reshape(-1, *CIFAR_SHAPE), np.fromiter(batch[key], np.int64)


def read_svhn(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from scipy.io import loadmat, whosmat

    with reading(path, "an SVHN file"):
        for _, shape, _ in whosmat(path):
            _check_builtin_size(math.prod(shape), path)
        content = loadmat(path, variable_names=("X", "y"))
        # The digit 0 has the label 10.
        return content["X"].transpose(3, 2, 0, 1), content["y"].ravel().astype(np.int64) % 10


def unpack(archive: Path, members: Sequence[str]) -> None:
    """Put the named files, and no others, beside the archive."""
    with (
        reading(archive, "an archive"),
        tarfile.open(archive) as tar,
        tempfile.TemporaryDirectory(prefix=".writing-", dir=archive.parent) as scratch,
    ):
        for member in tar:
            if member.name in members and member.isfile():
                tar.extract(member, scratch, filter="data")
                (archive.parent / member.name).parent.mkdir(exist_ok=True)
                Path(scratch, member.name).replace(archive.parent / member.name)
