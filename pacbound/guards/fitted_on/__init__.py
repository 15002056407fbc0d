"""A finished model often shows that it was fitted on the very rows that should test it."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from pacbound.format.support.errors import InputError
from pacbound.guards.fitted_on import boosters, statistics, trees
from pacbound.guards.fitted_on.parts import parts

_SIGNS = (
    (statistics.same_means, "the means or counts that it stores are those of these rows"),
    (statistics.same_extremes, "the smallest and largest values that it stores are values of these rows"),
    (statistics.same_rare_words, "the words that it saw once are in just one of these rows"),
    (statistics.stored_rows, "it stores copies of these rows"),
    (statistics.zero_gradient, "its coefficients are the best fit to these rows"),
    (trees.same_leaves, "its leaves are filled by these rows as they were in training"),
    (trees.splits_between_rows, "it splits halfway between values of these rows"),
    (boosters.same_leaves, "its leaves are filled by these rows as they were in training"),
    (boosters.splits_from_rows, "its splits were taken from the values of these rows"),
)


def refuse_fitted_on(model: Any, inputs: Any, labels: np.ndarray | None = None) -> None:
    """`inputs` are what the model's `predict` gets, with their repeats, and `labels` are text."""
    found = None
    # Probing reads other libraries' private fields, and a sign that cannot be read is only a sign not seen.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), suppress(Exception):
        found = _first_sign(model, inputs, labels)
    if found:
        raise InputError(
            f"The model seems to have been fitted on these rows, or on some of them: {found}. A bound from rows that "
            "it has seen could be false. Give rows that the model never saw, in any step of its fitting."
        )


def _first_sign(model: Any, inputs: Any, labels: np.ndarray | None) -> str | None:
    for part in parts(model, inputs, labels):
        for sign, seen in _SIGNS:
            with suppress(Exception):
                if sign(part):
                    return f"in its {type(part.model).__name__}, {seen}"
    return None
