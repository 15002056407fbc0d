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
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.training.runtime import distributed
from pacbound.training.runtime.launch import is_leader

_RELEASE = version("pacbound")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_RELEASE, parts], sort_keys=True, default=repr).encode()).hexdigest()[:32]


class Checkpoints:
    """Kept in a folder, or in memory if there is none. Each file ends in its checksum, and a damaged one is ignored.

    If they are `optional`, a folder that cannot be written costs only the chance to resume.
    """

    def __init__(self, folder: Path | None = None, *, optional: bool = False) -> None:
        self.folder, self._optional = folder, optional
        self._memory: dict[str, bytes] = {}

    def load(self, key: str) -> dict[str, Any] | None:
        raw = distributed.from_leader(lambda: self._memory.get(key) or self._read(key))
        return torch.load(io.BytesIO(raw), map_location="cpu", weights_only=True) if raw else None

    def save(self, key: str, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        raw = buffer.getvalue()
        if self.folder is None or self._memory:
            self._memory[key] = raw
        elif is_leader():
            try:
                files.write_bytes(self.folder / f"{key}.pt", raw + hashlib.sha256(raw).digest())
            except InputError as error:
                if not self._optional:
                    raise
                log.warning(f"{error} The run goes on, but cannot be resumed from here.")
                self._memory[key] = raw

    def discard(self, key: str) -> None:
        if self.folder is None:
            self._memory.pop(key, None)
        elif is_leader():
            (self.folder / f"{key}.pt").unlink(missing_ok=True)

    def _read(self, key: str) -> bytes | None:
        if self.folder is None:
            return None
        # Another process of a sweep may discard the file at any moment, so it is not looked for first.
        try:
            content = (self.folder / f"{key}.pt").read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if hashlib.sha256(raw := content[:-32]).digest() == content[-32:]:
            return raw
        log.info("A checkpoint is damaged, so its stage is trained again.")
        return None
