"""A frozen stem's features, computed once. A pretrained one's are kept on disk too. `verify` uses neither."""

import hashlib
import time
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
import torch
from torch import Tensor, nn

from pacbound import files
from pacbound.format import evaluation
from pacbound.format.support import progress
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import cache_dir
from pacbound.training.runtime.placement import resident, run_resident

_ROWS = 1024
_RECOMPUTED = 8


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
    """Each file is named by the network and the exact inputs, and is used only if its checksum holds and
    some rows, drawn afresh each time, come out the same when they are computed again."""

    def compute(self, stem: nn.Module, x: np.ndarray) -> Tensor:
        if not (name := getattr(stem, "cache_as", None)):
            return super().compute(stem, x)
        parts, announced = [], False
        for start in progress.track(range(0, len(x), _ROWS), "Running the pretrained network"):
            rows = np.ascontiguousarray(x[start : start + _ROWS])
            key = hashlib.sha256(f"{name} {rows.dtype} {rows.shape}".encode() + rows.tobytes()).hexdigest()
            path = cache_dir() / "features" / f"{key}.safetensors"
            part = self._read(path, stem, rows)
            if part is None:
                if not announced:
                    announced = True
                    self._estimate(stem, rows, len(x) - start)
                part = evaluation.run(stem, rows, self.device, "")
                _write(path, part)
            parts.append(part)
        return resident(np.concatenate(parts), self.device)

    def _estimate(self, stem: nn.Module, rows: np.ndarray, remaining: int) -> None:
        began, sample = time.perf_counter(), rows[:32]
        evaluation.run(stem, sample, self.device, "")
        if (minutes := (time.perf_counter() - began) * remaining / len(sample) / 60) >= 0.5:
            progress.log.info(f"Features for {remaining:,} examples will take about {minutes:.0f} min, this once.")

    def _read(self, path: Path, stem: nn.Module, rows: np.ndarray) -> np.ndarray | None:
        try:
            ((checksum, part),) = safetensors.numpy.load_file(path).items()
        except (OSError, ValueError, safetensors.SafetensorError):
            return None
        if checksum != _checksum(part) or len(part) != len(rows):
            return None
        chosen = np.random.default_rng().permutation(len(rows))[:_RECOMPUTED]
        fresh = evaluation.run(stem, rows[chosen], self.device, "")
        tolerance = evaluation.NEAR_TIE / 10 * np.abs(fresh).max()
        return part if part.shape[1:] == fresh.shape[1:] and np.abs(part[chosen] - fresh).max() <= tolerance else None


def _checksum(part: np.ndarray) -> str:
    return hashlib.sha256(part.tobytes()).hexdigest()


def _write(path: Path, part: np.ndarray) -> None:
    try:
        files.write_bytes(path, safetensors.numpy.save({_checksum(part): part}))
    except InputError as error:
        progress.log.debug("Features were not stored: %s", error)
