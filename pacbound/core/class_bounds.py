"""A bound on each class's error. Given the labels, a class's examples are independent draws from that class.

Labels are indices, and negative for a class that is not in the list. Such a class is always wrong, and bounds on the
listed ones would hide that, so then there are none.
"""

import math

import numpy as np

from pacbound.core import bounds
from pacbound.core.certificate import ClassBounds
from pacbound.core.records import same

# Classes are bounded one by one when the commonest has this many times the examples of the rarest.
UNBALANCED = 2


def if_unbalanced(labels: np.ndarray, wrong: np.ndarray, classes: int, bits: int, delta: float) -> ClassBounds | None:
    if labels.min() < 0:
        return None
    examples, errors = _counts(labels, classes), _counts(labels[wrong], classes)
    return _bounds(examples, errors, bits, delta) if max(examples) >= UNBALANCED * min(examples) else None


def hold(claim: ClassBounds, labels: np.ndarray, wrong: np.ndarray, classes: int, bits: int) -> bool:
    if labels.min() < 0 or len(claim.errors) != classes:
        return False
    examples, errors = _counts(labels, classes), _counts(labels[wrong], classes)
    covered = all(found <= claimed <= n for found, claimed, n in zip(errors, claim.errors, examples, strict=True))
    return covered and same(claim.model_dump(), _bounds(examples, claim.errors, bits, claim.delta).model_dump())


def _counts(labels: np.ndarray, classes: int) -> tuple[int, ...]:
    return tuple(np.bincount(labels, minlength=classes).tolist())


def _bounds(examples: tuple[int, ...], errors: tuple[int, ...], bits: int, delta: float) -> ClassBounds:
    """The classes share delta."""
    c = bounds.complexity(bits, delta) + math.log(len(examples))
    each = tuple(bounds.catoni(k, n, c) if n else 1.0 for k, n in zip(errors, examples, strict=True))
    return ClassBounds(delta=delta, examples=examples, errors=errors, bounds=each, balanced=sum(each) / len(each))
