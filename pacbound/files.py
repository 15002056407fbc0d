"""Users' paths, and writing files so that a crash or a full disk leaves the old content or the new, never a part."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path
from pacbound.format.support.places import PRIOR_WEIGHTS


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
            yield Path(folder) / path.name
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once the block has filled it."""
    with _scratch_beside(path) as scratch:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def numbers() -> Iterator[str]:
    """Suffixes to try until a name is free."""
    return itertools.chain([""], (f"-{number}" for number in itertools.count(2)))


def check_writable(path: Path, *inputs: object) -> None:
    """Fail before the work instead of after it, and never write over what a command reads.

    `inputs` are its arguments, of any kind. A model is named as file.py:name, and a prior's weights by no argument.
    """
    names = [name for given in inputs if isinstance(given, StrPath) for name in (given, str(given).rpartition(":")[0])]
    if any(_same_file(path, name) for name in [*names, *path.parent.glob(PRIOR_WEIGHTS.format("*"))] if name):
        raise InputError(f"{path} is an input of this command, so writing there would destroy it. Change --out.")
    with _scratch_beside(path) as scratch:
        scratch.write_bytes(b"\0")


def _same_file(path: Path, other: StrPath) -> bool:
    try:
        return path.samefile(as_path(other))
    except (OSError, ValueError):
        return False
