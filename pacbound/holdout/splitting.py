"""How many rows to train on. The rows come in seeded order, and only the first of them are looked at to decide.

That is a stopping rule: the split only grows from those rows, so the others stay independent draws.
"""

import math

import numpy as np
from scipy.special import betaincinv, softmax

FIRST_FRACTION = 0.35
_FRACTIONS = np.arange(35, 91, 5) / 100
# The curve is measured on at most so many rows, at two sizes in this ratio.
_LARGEST_TRIAL, _RATIO = 3000, 3
# What the slope is taken to be beforehand, and how many examples that is worth.
_USUAL_SLOPE, _DOUBT = 0.1, 300


def best_fraction(x: np.ndarray, y: np.ndarray, classes: int, total: int) -> float:
    """The one at which the learning curve promises the lowest bound. `x` and `y` are the first of `total` rows."""
    error, slope = learning_curve(x, y, classes)
    errors, n = error * (_FRACTIONS / FIRST_FRACTION) ** -slope, np.maximum((1 - _FRACTIONS) * total, 2)
    return float(_FRACTIONS[betaincinv(errors * n + 1, (1 - errors) * n, 0.95).argmin()])


def learning_curve(x: np.ndarray, y: np.ndarray, classes: int) -> tuple[float, float]:
    """About the error with these rows, and the power of their number by which it falls.

    The two quickest learners stand in for the ensemble, and the slope is the Brier score's, which is the steadier.
    """
    from pacbound.priors.ensemble import mixing, smooth, trees

    count = min(len(y), _LARGEST_TRIAL)
    # By size, learner, and then the errors and the Brier score.
    totals, seen = np.zeros((2, 2, 2)), 0
    for held in np.array_split(np.arange(count), 4)[: math.ceil(2 * _LARGEST_TRIAL / 4 / count)]:
        rest = np.delete(np.arange(count), held)
        if len(np.unique(y[rest[: len(rest) // _RATIO]])) < 2:
            continue
        seen += len(held)
        for size, rows in enumerate((rest[: len(rest) // _RATIO], rest)):
            for place, fit in enumerate((trees.forest, smooth.linear)):
                shares = softmax(mixing.logits_of(fit.__name__, fit(x[rows], y[rows], classes, True), x[held]), axis=1)
                brier = np.square(shares - (y[held, None] == np.arange(classes))).sum()
                totals[size, place] += np.sum(shares.argmax(axis=1) != y[held]), brier
    (_, fewer), (errors, more) = totals.min(axis=1) + 0.5
    slope = math.log(fewer / more) / math.log(_RATIO)
    # A curve flattens as it goes on, and a small sample says little about it.
    trust = seen / (seen + _DOUBT)
    slope = max(0, trust * slope + (1 - trust) * _USUAL_SLOPE) * (count / len(y)) ** 0.5
    return min(errors / (seen + 1), 0.9), slope
