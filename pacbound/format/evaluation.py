"""Running a classifier as a certificate requires: in IEEE float32, on every example once, as it is."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from pacbound.format.support import progress
from pacbound.format.support.errors import InputError

# A margin under this fraction of the scores' scale could flip on other hardware.
NEAR_TIE = 1e-4
# A logit that is negative and this many times the size of the largest is a mask.
_MASKED = 1000

Function = Callable[[Any], Any]


def library_of(x: Any) -> Any:
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]


def choose_device(wanted: Any) -> Any:
    import torch

    name = ("cuda" if torch.cuda.is_available() else "cpu") if wanted == "auto" else str(wanted)
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index.isdecimal() or name == "cuda")):
        raise InputError(f"--device cannot be {name!r}: it should be auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no --device {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return torch.device(name)


def as_input(x: Any, device: Any = None) -> Any:
    """A batch as a model gets it: pixels between 0 and 1, and always a copy, since a model may change it in place."""
    import torch

    batch = x if isinstance(x, torch.Tensor) else torch.tensor(x)
    pixels = batch.dtype == torch.uint8
    batch = batch.to(device, non_blocking=batch.is_cpu, copy=not pixels)
    return batch / 255 if pixels else batch


@contextmanager
def exact() -> Iterator[None]:
    """No gradients, no autocast, and no TF32 or bfloat16 inside float32 kernels."""
    from torch import autocast, backends, no_grad

    kernels: list[Any] = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]  # type: ignore[attr-defined]
    with ExitStack() as undo, no_grad(), autocast("cpu", enabled=False), autocast("cuda", enabled=False):
        for kernel in kernels + [getattr(backends.mkldnn, name) for name in ("matmul", "conv", "rnn")]:
            undo.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
            kernel.fp32_precision = "ieee"
        yield


def outputs(function: Function, x: Any, device: Any, stage: str, rows: Any = None) -> Iterator[Any]:
    """In batches that stay in a CPU's cache or are within its `largest_batch`. With no device, NumPy gets `x` as is."""
    most = getattr(function, "largest_batch", None) or 1024
    size = max(8, min(most, (1 << 17) // math.prod(x.shape[1:]))) * (16 if device and device.type != "cpu" else 1)
    for start in progress.track(range(0, len(x if rows is None else rows), size), stage):
        batch = x[start : start + size] if rows is None else x[rows[start : start + size]]
        with exact() if device else np.errstate(all="ignore"):
            output = function(as_input(batch, device) if device else batch)
        yield output


def run(function: Function, x: Any, device: Any, stage: str) -> np.ndarray:
    """Into one array: small results, kept among the batches' large tensors, would fragment the heap by gigabytes."""
    kept: Any = np.empty(0)
    done = 0
    for part in outputs(function, x, device, stage):
        kept = kept if done else library_of(part).empty((len(x), *part.shape[1:]), dtype=part.dtype, device=part.device)
        kept[done : (done := done + len(part))] = part
    return kept[:done].numpy(force=True) if device and done else kept[:done]


def unmasked(logits: Any) -> Any:
    """With zeros for the classes that a model rules out, as with -1e9, which would otherwise set the logits' scale."""
    xp = library_of(logits)
    return xp.where(logits < -_MASKED * abs(xp.amax(logits, -1)[..., None]).clip(min=1), 0, logits)


class Predictions(NamedTuple):
    # The class with the largest logit, or -1 where a logit is not finite.
    classes: np.ndarray
    near_tie: np.ndarray

    def wrong(self, labels: np.ndarray) -> np.ndarray:
        return (self.classes != labels) | (labels < 0)


def predict(classifier: Function, x: Any, device: Any) -> Predictions:
    xp = sys.modules["torch"] if device else np

    def summarise(batch: Any) -> Any:
        logits = classifier(batch)
        if logits.dtype not in (xp.float32, xp.float64) or logits.ndim != 2 or len(logits) != len(batch):
            raise InputError(f"The model gives {logits.dtype} {tuple(logits.shape)}, not float32 logits per example.")
        best, scale = logits.argmax(1), xp.amax(abs(unmasked(logits)), 1)
        others = xp.where(xp.arange(logits.shape[1], device=logits.device) == best[:, None], -math.inf, logits)
        chosen = xp.asarray(xp.where(xp.isfinite(scale), best, -1), dtype=scale.dtype)
        return xp.stack([chosen, xp.amax(logits, 1) - xp.amax(others, 1), scale], 1)

    summarise.largest_batch = getattr(classifier, "largest_batch", None)  # type: ignore[attr-defined]
    classes, margins, scales = run(summarise, x, device, "Classifying").astype(np.float32).reshape(-1, 3).T
    # An example's logits can be small by cancellation, with rounding errors as large as any other's.
    typical = np.nan_to_num(scales, posinf=0).mean(dtype=np.float64)
    return Predictions(classes.astype(np.int64), ~(margins > NEAR_TIE * np.maximum(scales, typical)))
