"""Users' paths."""

import os
from pathlib import Path

import platformdirs

from pacbound.format.support.errors import InputError

StrPath = str | os.PathLike
# What a prior's weights are called beside a certificate, by their fingerprint.
PRIOR_WEIGHTS = "prior-{}.safetensors"


def as_path(path: StrPath) -> Path:
    if not isinstance(path, StrPath):
        raise InputError(f"A path is needed here, not a {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on a name such as ~$data.csv)


def cache_dir() -> Path:
    return as_path(os.environ.get("PACBOUND_CACHE_DIR") or platformdirs.user_cache_dir("pacbound"))
