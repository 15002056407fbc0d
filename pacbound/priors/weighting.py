"""How much each class counts in training. No bound depends on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pacbound.format.data.class_names import label_text
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing


def class_weights(given: Any, classes: Sequence[str], y: np.ndarray) -> np.ndarray:
    """`given` is None, "balanced", or weights by name. `y` holds the indices of the classes that are trained on."""
    if given == "balanced":
        return len(y) / len(classes) / np.bincount(y[y >= 0], minlength=len(classes)).clip(min=1)
    named = {label_text(name): weight for name, weight in (given or {}).items()}
    if unknown := set(named) - set(classes):
        raise InputError(f"--class-weight names {min(unknown)!r}, but the classes are: {listing(classes)}.")
    return np.array([named.get(name, 1.0) for name in classes])
