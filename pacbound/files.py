"""Writing files so that a crash or a full disk leaves the old content or the new, never a part."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from pacbound.errors import InputError


def is_full_disk(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_dir() -> Path:
    return Path(os.environ.get("PACBOUND_CACHE_DIR") or platformdirs.user_cache_dir("pacbound"))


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


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def check_writable(path: Path, *inputs: object) -> None:
    """Fail before the work instead of after it, and never write over one of the command's own `inputs`."""
    for source in inputs:
        if isinstance(source, str | Path) and Path(source).resolve() == path.resolve():
            raise InputError(f"{path} is an input of this command, so writing there would destroy it. Change --out.")
    with _scratch_beside(path) as scratch:
        scratch.write_bytes(b"\0")
