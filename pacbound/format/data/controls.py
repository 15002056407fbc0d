"""Experiments that destroy structure on purpose: random labels and shuffled pixels."""

import numpy as np

from pacbound.format.data.task import Examples, Selection
from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError


def scrambled(
    examples: Examples, rows: np.ndarray, total: int, classes: int, selection: Selection, part: str
) -> Examples:
    """`rows` are the examples' places among the `total` of their source. Their pixels are changed in place."""
    if selection.shuffle_pixels:
        shuffle_pixels(examples.x)
    if not selection.shuffle_labels:
        return examples
    # These are independent and uniform. A permutation of the true labels would make the examples depend on each other.
    return Examples(
        examples.x, (Stream(SPLIT_SEED, f"random labels/{part}").uniform(total) * classes).astype(np.int64)[rows]
    )


def shuffle_pixels(x: np.ndarray) -> None:
    """Move the pixels of every image, in place, by one fixed permutation. A pixel's channels stay together."""
    if x.ndim != 4:
        raise InputError(f"--shuffle-pixels needs images, but these examples have shape {x.shape[1:]}.")
    order = Stream(SPLIT_SEED, "pixels").permutation(x.shape[2] * x.shape[3])
    for part in storage.batches(x.shape):
        x[part] = x[part].reshape(-1, x.shape[1], len(order))[..., order].reshape(x[part].shape)
