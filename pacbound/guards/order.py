"""Errors that come in streaks, or drift, along the order of the rows."""

import re
from collections.abc import Iterator

import numpy as np
import scipy

from pacbound.format.data.task import Task
from pacbound.guards.finding import Finding, as_streaks, numeric_columns

_TIME = re.compile(r"(?i)time|date|day|week|month|year|hour|minute|second|step|frame|elapsed|epoch|^ts?$")
_SIGNIFICANCE = 1e-4
_FEWEST_BLOCKS, _FEWEST_ERRORS = 8, 30


def order_tells_time(task: Task) -> bool:
    """Independent rows that were sorted by label or by a measurement have runs of like rows too."""
    y, x = task.train.y, task.train.x
    if np.count_nonzero(np.diff(y)) < len(task.info.classes):
        return False
    if x.ndim != 2 or x.dtype != np.float32:
        return True
    every = max(1, len(x) // 2000)
    steps, names = np.diff(x[::every], axis=0), numeric_columns(task)
    # A few long runs of one label may each have been sorted by itself.
    if np.count_nonzero(changes := np.diff(y[::every])) < min(len(changes) // 2, 4 * len(task.info.classes)):
        steps = steps[changes == 0]
    monotone = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)) & (steps != 0).any(axis=0)
    # A clock ticks evenly, and a sorted measurement does not.
    usual = np.median(steps, axis=0)
    ticks = monotone & ((abs(steps - usual) < 0.05 * abs(usual)).mean(axis=0) > 0.5)
    return (
        not monotone.any()
        or ticks.any()
        or any(_TIME.search(name) for name, flag in zip(names, monotone, strict=False) if flag)
    )


def look_for_streaks(task: Task, wrong: np.ndarray) -> Iterator[Finding]:
    """If the errors of blocks vary v times as much as independent rows allow, v rows are worth one."""
    y, n = task.train.y + 1, len(wrong)
    # A run of one class is no streak of errors, even if that class is hard.
    excess = wrong - (np.bincount(y, wrong) / np.maximum(np.bincount(y), 1))[y]
    variance, worst, size = excess.var(), 1.0, 4
    while wrong.sum() >= _FEWEST_ERRORS and variance and (blocks := n // size) >= _FEWEST_BLOCKS:
        sums = excess[: blocks * size].reshape(blocks, size).sum(axis=1)
        ratio = sums.var(ddof=1) / (size * variance)
        # Within three deviations the test cannot succeed, and loading it takes a quarter of a short run.
        stands_out = size * variance >= 1 and ratio > 1 + 3 * (2 / (blocks - 1)) ** 0.5
        if stands_out and scipy.special.chdtrc(blocks - 1, (blocks - 1) * ratio) < _SIGNIFICANCE:
            worst = max(worst, ratio)
        size *= 2
    if worst > 1:
        seen = f"the errors come in streaks or drift along the rows, varying {worst:,.0f} times as much as by chance"
        yield Finding(seen, np.arange(n), np.full(n, worst), n, as_streaks)
