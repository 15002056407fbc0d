"""Telling examples and datasets apart: repeats and fingerprints."""

import hashlib

import numpy as np

from pacbound.format.support import storage


def digests(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The SHA-256 of each example's input and label."""
    out = np.empty(len(labels), "S32")
    for part in storage.batches(inputs.shape):
        x = np.ascontiguousarray(inputs[part]).reshape(part.stop - part.start, -1).view(np.uint8)
        y = labels[part].astype("<f8" if labels.dtype.kind == "f" else "<i8")[:, None].view(np.uint8)
        out[part] = [hashlib.sha256(row).digest() for row in np.hstack([x, y])]
    return out


def fingerprint(keys: np.ndarray, *, ordered: bool) -> str:
    return hashlib.sha256((keys if ordered else np.sort(keys)).tobytes()).hexdigest()


def count_repeats(keys: np.ndarray, left_out: int) -> int:
    """The certified examples that equal an earlier one. The first `left_out` keys are of the left-out rows."""
    everywhere, before = (int((each[1:] == each[:-1]).sum()) for each in map(np.sort, (keys, keys[:left_out])))
    return everywhere - before
