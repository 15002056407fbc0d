"""A frozen stem's features, computed once. A pretrained one's are kept on disk too. `verify` uses neither."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch
from torch import Tensor, nn

from pacbound import files
from pacbound.format import evaluation
from pacbound.format.data import identity
from pacbound.format.support import progress
from pacbound.format.support.errors import InputError
from pacbound.format.support.places import cache_dir
from pacbound.training.runtime.placement import resident, run_resident

_ROWS = 1024
_RECOMPUTED, _TIMED = 8, 32


class Features:
    """The float32 outputs of frozen stems, computed once in this process. The few latest are kept."""

    KEPT = 3

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._kept: list[tuple[nn.Module, np.ndarray, Tensor]] = []

    def of(self, stem: nn.Module | None, x: np.ndarray) -> Tensor:
        """On the device, if there is room. With no stem these are the inputs themselves."""
        if stem is None:
            return resident(x, self.device)
        found = next((entry for entry in self._kept if entry[0] is stem and entry[1] is x), None)
        entry = found or (stem, x, self.compute(stem.eval().to(self.device), x))
        self._kept = [*(other for other in self._kept if other is not entry), entry][-self.KEPT :]
        return entry[2]

    def compute(self, stem: nn.Module, x: np.ndarray) -> Tensor:
        return run_resident(stem, x, self.device, "Computing features")


class StoredFeatures(Features):
    """Features are found by their network and their example's exact pixels, so they serve any subset of the data.

    A file is used only if its checksum holds and some rows, drawn afresh each time, come out the same when they are
    computed again.
    """

    def compute(self, stem: nn.Module, x: np.ndarray) -> Tensor:
        if not (name := getattr(stem, "cache_as", None)):
            return super().compute(stem, x)
        folder = cache_dir() / "features" / hashlib.sha256(f"{name} {x.dtype} {x.shape[1:]}".encode()).hexdigest()[:32]
        keys, parts, missing = identity.digests(x, np.zeros(len(x))), [], np.arange(len(x))
        for path in folder.glob("*.safetensors"):
            if len(missing) and (found := self._read(path, stem, x, keys, missing)):
                parts.append(found)
                missing = np.setdiff1d(missing, found[0], assume_unique=True)
        if len(missing) > 4 * _TIMED:
            self._estimate(stem, x[missing[:_TIMED]], len(missing))
        for start in progress.track(range(0, len(missing), _ROWS), "Running the pretrained network"):
            rows = missing[start : start + _ROWS]
            parts.append((rows, evaluation.run(stem, x[rows], self.device, "")))
            _write(folder, keys[rows], parts[-1][1])
        places, features = map(np.concatenate, zip(*parts, strict=True))
        return resident(features[places.argsort()], self.device)

    def _estimate(self, stem: nn.Module, sample: np.ndarray, remaining: int) -> None:
        began = time.perf_counter()
        evaluation.run(stem, sample, self.device, "")
        if (minutes := (time.perf_counter() - began) * remaining / len(sample) / 60) >= 0.5:
            progress.log.info(f"Features for {remaining:,} examples will take about {minutes:.0f} min, this once.")

    def _read(self, path: Path, stem: nn.Module, x: np.ndarray, keys: np.ndarray, wanted: np.ndarray) -> Any:
        """Those of the wanted rows that this file has, and their features."""
        try:
            with safetensors.safe_open(path, "np") as file:
                stored = file.get_tensor("keys").view("S32")
                if not len(rows := wanted[np.isin(keys[wanted], stored)]):
                    return None
                part = file.get_tensor("features")
        except (OSError, ValueError, safetensors.SafetensorError):
            return None
        if path.stem == _checksum(stored, part) and len(part) == len(stored):
            order = stored.argsort()
            part = part[order[np.searchsorted(stored, keys[rows], sorter=order)]]
            chosen = np.random.default_rng().permutation(len(rows))[:_RECOMPUTED]
            fresh = evaluation.run(stem, x[rows[chosen]], self.device, "")
            tolerance = evaluation.NEAR_TIE / 10 * np.abs(fresh).max()
            if part.shape[1:] == fresh.shape[1:] and np.abs(part[chosen] - fresh).max() <= tolerance:
                return rows, part
        with suppress(OSError):
            path.unlink()
        return None


def _checksum(keys: np.ndarray, part: np.ndarray) -> str:
    return hashlib.sha256(keys.tobytes() + part.tobytes()).hexdigest()


def _write(folder: Path, keys: np.ndarray, part: np.ndarray) -> None:
    content = safetensors.numpy.save({"keys": keys.view(np.uint8), "features": part})
    try:
        files.write_bytes(folder / f"{_checksum(keys, part)}.safetensors", content)
    except InputError as error:
        progress.log.debug("Features were not stored: %s", error)
