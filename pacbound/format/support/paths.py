"""Users' paths."""

import os
from pathlib import Path

from pacbound.format.support.errors import InputError

StrPath = str | os.PathLike


def as_path(path: StrPath) -> Path:
    if not isinstance(path, StrPath):
        raise InputError(f"A path is needed here, not a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on a name such as ~$data.csv)
