"""Running a classifier as a certificate requires: in IEEE float32, on every example once, as it is."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacbound.format.support import progress
from pacbound.format.support.errors import InputError

# A margin under this fraction of the scores' scale could flip on other hardware.
NEAR_TIE = 1e-4
# A logit that is negative and this many times the size of the largest is a mask.
_MASKED = 1000

Function = Callable[[Tensor], Tensor]


def choose_device(wanted: str | torch.device) -> torch.device:
    name = str(wanted)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index.isdecimal() or name == "cuda")):
        raise InputError(f"--device cannot be {name!r}: it should be auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no --device {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return torch.device(name)


def as_input(x: np.ndarray | Tensor, device: torch.device | None = None) -> Tensor:
    """A batch as a model gets it: pixels between 0 and 1, anything else unchanged.

    It is always a copy, since a model may change its input in place.
    """
    batch = x if isinstance(x, Tensor) else torch.tensor(x)
    pixels = batch.dtype == torch.uint8
    batch = batch.to(device, non_blocking=batch.is_cpu, copy=not pixels)
    return batch / 255 if pixels else batch


@contextmanager
def exact() -> Iterator[None]:
    """No gradients, no autocast, and no TF32 or bfloat16 inside float32 kernels."""
    kernels: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn]  # type: ignore[attr-defined]
    kernels += [getattr(torch.backends.mkldnn, name) for name in ("matmul", "conv", "rnn")]
    before = [kernel.fp32_precision for kernel in kernels]
    try:
        for kernel in kernels:
            kernel.fp32_precision = "ieee"
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        for kernel, precision in zip(kernels, before, strict=True):
            kernel.fp32_precision = precision


def outputs(function: Function, x: Any, device: torch.device, stage: str, rows: Any = None) -> Iterator[Tensor]:
    """For `x`, or some rows of it, in batches that stay in a CPU's cache or are within its `largest_batch`."""
    most = getattr(function, "largest_batch", None) or 1024
    size = max(8, min(most, (1 << 17) // math.prod(x.shape[1:]))) * (1 if device.type == "cpu" else 16)
    for start in progress.track(range(0, len(x if rows is None else rows), size), stage):
        part = slice(start, start + size)
        with exact():
            output = function(as_input(x[part if rows is None else rows[part]], device))
        yield output


def run(function: Function, x: np.ndarray | Tensor, device: torch.device, stage: str) -> np.ndarray:
    return torch.cat(list(outputs(function, x, device, stage))).numpy(force=True)


def unmasked(logits: Tensor) -> Tensor:
    """With zeros for the classes that a model rules out, as with -1e9, which would otherwise set the logits' scale."""
    return logits.masked_fill(logits < -_MASKED * logits.amax(dim=-1, keepdim=True).abs().clamp(min=1), 0)


@dataclass(frozen=True)
class Predictions:
    # The class with the largest logit, or -1 where a logit is not finite.
    classes: np.ndarray
    near_tie: np.ndarray

    def wrong(self, labels: np.ndarray) -> np.ndarray:
        return (self.classes != labels) | (labels < 0)


def predict(classifier: Function, x: np.ndarray | Tensor, device: torch.device) -> Predictions:
    def summarise(batch: Tensor) -> Tensor:
        logits = classifier(batch)
        if logits.dtype not in (torch.float32, torch.float64) or logits.ndim != 2 or len(logits) != len(batch):
            raise InputError(f"The model gives {logits.dtype} {tuple(logits.shape)}, not float32 logits per example.")
        top, scale = logits.topk(2), unmasked(logits).abs().amax(dim=1)
        classes = logits.argmax(dim=1).where(scale.isfinite(), -1)
        return torch.stack([classes.float(), (top.values[:, 0] - top.values[:, 1]).float(), scale.float()], dim=1)

    summarise.largest_batch = getattr(classifier, "largest_batch", None)  # type: ignore[attr-defined]
    classes, margins, scales = run(summarise, x, device, "Classifying").T
    # An example's logits can be small by cancellation, with rounding errors as large as any other's.
    typical = np.nan_to_num(scales, posinf=0).mean(dtype=np.float64)
    return Predictions(classes.astype(np.int64), ~(margins > NEAR_TIE * np.maximum(scales, typical)))
