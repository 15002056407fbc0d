"""A sign that rows depend on each other, and what the bound might be if they do."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pacbound.format import bounds
from pacbound.format.data.source import Form
from pacbound.format.data.task import Task

# A rise matters if it multiplies the bound's odds by this much, and is not tiny.
_ODDS, _POINTS = 1.3, 0.015


def as_clusters(sizes: np.ndarray, errors: int, n: int, c: float) -> float:
    """The bound if rows counted as `sizes`, a sample, says. It is an estimate, and is never reported as a bound.

    Large clusters among many lone rows hardly lower the count of examples, so they are also tried by themselves.
    """
    error = errors / n

    def at(count: float) -> float:
        return bounds.catoni(error * count, max(1, round(count)), c) if count >= 1 else 1.0

    worst = at(int(n * np.mean(1 / sizes)))
    for least in (4, 16, 64):
        if (part := sizes >= least).any():
            # Without evidence, such rows are taken to be no harder than a coin flip.
            own = min(at(int(n * np.mean(part / sizes))), max(0.5, error))
            worst = max(worst, error + part.mean() * (own - error))
    return worst


def as_streaks(sizes: np.ndarray, errors: int, n: int, c: float) -> float:
    """Streaks make the count of errors less sure. Unlike copies, they give a message nothing to memorise."""
    few = max(1, round(n * np.mean(1 / sizes)))
    less_sure = bounds.catoni(errors / n * few, few, math.log(20)) - bounds.catoni(errors, n, math.log(20))
    return min(1.0, bounds.catoni(errors, n, c) + less_sure)


@dataclass(frozen=True)
class Finding:
    # What was seen, as a clause.
    seen: str
    # Some of the certified rows, and for each the number of rows, itself included, that are worth one example.
    rows: np.ndarray
    sizes: np.ndarray
    # The first so many are a uniform sample. The others were added to cover small classes.
    uniform: int
    weigh: Callable[[np.ndarray, int, int, float], float] = as_clusters


def matters(bound: float, other: float, leeway: float = 1) -> bool:
    return other - bound > leeway * _POINTS and other * (1 - bound) > _ODDS**leeway * bound * (1 - other)


def agreement(same: np.ndarray, chance: np.ndarray) -> float:
    """Cohen's kappa: 0 if related rows share a label no more often than by chance, and 1 if they always do."""
    return float(np.clip((same - chance).sum() / max((1 - chance).sum(), 1e-9), 0, 1))


def has_features(task: Task) -> bool:
    """A table that holds little but a model's answers has none."""
    if task.info.kind != "table":
        return True
    from pacbound.format.data.tables.columns import TableSchema

    return bool(Form.of(task.info).read(TableSchema).used)


def numeric_columns(task: Task) -> list[str]:
    """For a table, the names of the first features."""
    preparation: Any = task.info.preparation or {}
    return [number["column"] for number in preparation.get("numbers", ())]
