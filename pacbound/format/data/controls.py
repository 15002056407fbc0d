"""Experiments that destroy structure on purpose: random labels and shuffled pixels."""

import numpy as np

from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError


def random_labels(count: int, classes: int, purpose: str) -> np.ndarray:
    """Independent and uniform. A permutation of the true labels would make the examples depend on each other."""
    return (Stream(SPLIT_SEED, f"random labels/{purpose}").uniform(count) * classes).astype(np.int64)


def shuffle_pixels(x: np.ndarray) -> None:
    """Move the pixels of every image, in place, by one fixed permutation. A pixel's channels stay together."""
    if x.ndim != 4:
        raise InputError(f"--shuffle-pixels needs images, but these examples have shape {x.shape[1:]}.")
    order = Stream(SPLIT_SEED, "pixels").permutation(x.shape[2] * x.shape[3])
    for part in storage.batches(x.shape):
        x[part] = x[part].reshape(-1, x.shape[1], len(order))[..., order].reshape(x[part].shape)
