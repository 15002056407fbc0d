"""Telling examples and datasets apart: repeats and fingerprints."""

import hashlib

import numpy as np

from pacbound.core import storage
from pacbound.data.task import Examples
from pacbound.errors import InputError
from pacbound.progress import log

MAX_REPEATS = 0.25
# A prior can memorise its split, so copies across the split lower the error count directly.
MAX_SHARED_WITH_PRIOR = 0.01


def digests(examples: Examples) -> np.ndarray:
    """The SHA-256 of each example's input and label."""
    out = np.empty(len(examples), "S32")
    for part in storage.batches(examples.x.shape):
        x = np.ascontiguousarray(examples.x[part]).reshape(part.stop - part.start, -1).view(np.uint8)
        y = examples.y[part].astype("<i8")[:, None].view(np.uint8)
        out[part] = [hashlib.sha256(row).digest() for row in np.hstack([x, y])]
    return out


def fingerprint(keys: np.ndarray, *, ordered: bool) -> str:
    return hashlib.sha256((keys if ordered else np.sort(keys)).tobytes()).hexdigest()


def first_copies(keys: np.ndarray) -> np.ndarray:
    """For each example, the position of the first one that equals it."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def count_repeats(keys: np.ndarray, left_out: int, *, prior: bool, duplicates: str | None) -> int:
    """The certified examples that equal an earlier one. The first `left_out` keys are of the left-out rows."""
    first = first_copies(keys)[left_out:]
    n, repeats = len(first), int((first != np.arange(left_out, len(keys))).sum())
    shared = int((first < left_out).sum()) if prior else 0
    found = f"{repeats:,} of the {n:,} examples to certify repeat another one"
    if shared:
        found += f", {shared:,} of them one in the prior's split"
    if duplicates == "keep" or not repeats:
        return repeats
    too_many = repeats > MAX_REPEATS * n or shared > MAX_SHARED_WITH_PRIOR * n
    advice = "If they are copies (oversampling, a join, a file added twice), use --duplicates drop."
    if duplicates == "drop":
        advice = "They differ only in what the model is not given, so they were not dropped. If copies, remove them."
    if too_many:
        raise InputError(
            f"{found}. The bound needs independent examples, and copies make it too low. {advice} If they are "
            "separate observations that happen to be equal, use --duplicates keep."
        )
    (log.warning if repeats > 0.01 * n else log.info)(f"{found}, and are taken as independent. {advice}")
    return repeats
