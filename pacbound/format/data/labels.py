"""Labels, and the classes that whole-number labels imply."""

import numpy as np

from pacbound.format.data.source import Source
from pacbound.format.limits import MAX_CLASSES
from pacbound.format.support.errors import InputError


def as_labels(y: np.ndarray, source: Source) -> np.ndarray:
    """Integers if that is the array's type, and otherwise text."""
    if y.shape not in ((len(source),), (len(source), 1)):
        raise InputError(
            f"{source.name} has {len(source):,} examples, but labels of shape {y.shape}. Give one label for each "
            "example; for one-hot labels, take the argmax."
        )
    y = y.reshape(-1)
    if y.dtype.kind in "iu":
        return y.astype(np.int64)
    from pacbound.format.data.class_names import as_texts

    return as_texts(y, source)


def classes_from_range(source: Source, rows: np.ndarray) -> tuple[np.ndarray, tuple[str, ...], tuple[int, ...]]:
    """Each row's class, every integer from the lowest label to the highest, and two numbers for the message to pay."""
    labels = source.labels[rows]
    lowest, count = int(labels.min()), int(labels.max()) - int(labels.min()) + 1
    if count == 1:
        from pacbound.format.data.class_names import one_class

        raise one_class(source.name, lowest)
    if count > min(MAX_CLASSES, max(len(rows), 1000)) or abs(lowest) >= 2**31:
        raise InputError(
            f"The labels of {source.name} run from {lowest} to {labels.max()}, which looks like a continuous target. "
            "Give --loss mae --cap C; or if they are classes, number them from 0 or list them with --classes."
        )
    # 0, -1, 1, -2, ... are coded as 0, 1, 2, 3, ...
    code = 2 * lowest if lowest >= 0 else -2 * lowest - 1
    return labels - lowest, tuple(map(str, range(lowest, lowest + count))), (code, count)
