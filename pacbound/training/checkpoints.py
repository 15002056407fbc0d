"""The state of each stage of training, by a key that names everything the stage depends on.

A finished stage is a checkpoint too, so one mechanism both resumes a run and shares a stage among runs.
"""

import hashlib
import io
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from pacbound import files
from pacbound.training import distributed
from pacbound.training.launch import is_leader

_RELEASE = version("pacbound")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_RELEASE, parts], sort_keys=True, default=repr).encode()).hexdigest()[:32]


class Checkpoints:
    """Kept in a folder, or in memory if there is none."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._memory: dict[str, bytes] = {}

    def load(self, key: str) -> dict[str, Any] | None:
        raw = distributed.from_leader(lambda: self._read(key))
        return torch.load(io.BytesIO(raw), map_location="cpu", weights_only=True) if raw else None

    def save(self, key: str, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        if self.folder is None:
            self._memory[key] = buffer.getvalue()
        elif is_leader():
            files.write_bytes(self.folder / f"{key}.pt", buffer.getvalue())

    def discard(self, key: str) -> None:
        self._memory.pop(key, None)
        if self.folder and is_leader():
            (self.folder / f"{key}.pt").unlink(missing_ok=True)

    def _read(self, key: str) -> bytes | None:
        if self.folder is None:
            return self._memory.get(key)
        path = self.folder / f"{key}.pt"
        return path.read_bytes() if path.exists() else None
