"""A bound on each class's error. Given the labels, a class's examples are independent draws from that class.

Labels are indices, and negative for a class that is not in the list. Such a class is always wrong, and bounds on the
listed ones would hide that, so then there are none.
"""

import math
import operator

import numpy as np

from pacbound.format import bounds
from pacbound.format.certificate import Certificate, ClassBounds
from pacbound.format.support.records import same


def add_up(certificate: Certificate, c: float) -> list[str]:
    """A problem, unless the claimed bounds follow from the claimed counts, and those fit the certificate's own."""
    claim = certificate.class_bounds
    assert claim
    fits = (
        len(claim.examples) == len(claim.errors) == len(certificate.dataset.classes)
        and (sum(claim.examples), sum(claim.errors)) == (certificate.n, certificate.train_errors)
        and all(map(operator.le, claim.errors, claim.examples))
        and not certificate.disagreement
    )
    c += math.log(certificate.delta / claim.delta)
    if fits and same(claim.model_dump(), of_counts(claim.examples, claim.errors, c, claim.delta).model_dump()):
        return []
    return ["The bounds on each class do not follow from the errors in each class."]


def cover(claim: ClassBounds, labels: np.ndarray, wrong: np.ndarray, classes: int) -> bool:
    """Whether the claimed counts are those of the data, with no fewer errors."""
    if labels.min() < 0 or claim.examples != counts(labels, classes):
        return False
    return all(map(operator.le, counts(labels[wrong], classes), claim.errors))


def counts(labels: np.ndarray, classes: int) -> tuple[int, ...]:
    return tuple(np.bincount(labels, minlength=classes).tolist())


def of_counts(examples: tuple[int, ...], errors: tuple[int, ...], c: float, delta: float) -> ClassBounds:
    """The classes share delta, which the complexity `c` includes."""
    c += math.log(len(examples))
    each = tuple(bounds.catoni(k, n, c) if n else 1.0 for k, n in zip(errors, examples, strict=True))
    return ClassBounds(delta=delta, examples=examples, errors=errors, bounds=each, balanced=sum(each) / len(each))
