"""Rows that are copies of each other, exactly or nearly: among the certified rows, and across a prior split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pacbound.format import evaluation
from pacbound.format.data.task import Task
from pacbound.format.seeds import Stream
from pacbound.guards import neighbours
from pacbound.guards.finding import Finding, agreement
from pacbound.guards.views import View, views

_PROBES, _FOR_A_CLASS, _MOST_CLASSES = 384, 24, 50
# With more rows than this, the probes are compared with a sample of them.
_ROWS = 200_000
_BEYOND = 5


@dataclass(frozen=True)
class Copies:
    finding: Finding
    # For each of the finding's rows, the chance that the prior was trained on a near-copy of it, and the chance that
    # it was trained on a plain copy without which it would have erred.
    near: np.ndarray
    plain: np.ndarray
    # Neighbours that follow each other in the data, as the frames of a video do.
    in_a_row: Finding


def look_for_copies(task: Task) -> Iterator[Copies]:
    """Once in each view of the examples."""
    parts = [task.train, *([task.prior] if task.prior else [])]
    labels = np.concatenate([part.y for part in parts])
    rows = Stream(0, "copies").permutation(len(labels))[:_ROWS]
    for name, view in views(task.info).items():
        x, kept = _viewed(task, view, rows), np.arange(len(rows))
        if task.info.options.get("duplicates") == "keep":
            keys = x @ Stream(0, "copies").normal(x.shape[1])
            kept = np.sort(np.unique(keys.astype(np.float32), return_index=True)[1])
        if (rows[kept] < len(task.train)).sum() >= 8:
            yield _among(x[kept], rows[kept], labels[rows[kept]], len(labels) / len(rows), len(task.train), name)


def _viewed(task: Task, view: View, rows: np.ndarray) -> np.ndarray:
    """Rows are numbered through the certified examples and then the prior's, and are read in that order."""
    n, ordered = len(task.train), np.sort(rows)
    parts = [(task.train, ordered[ordered < n]), (task.prior, ordered[ordered >= n] - n)]
    x = np.concatenate(
        [each for part, wanted in parts if part for each in evaluation.outputs(view, part.x, None, "", wanted)]
    )
    return np.nan_to_num(x[np.searchsorted(ordered, rows)], copy=False).clip(-1e15, 1e15)


def _among(x: np.ndarray, rows: np.ndarray, y: np.ndarray, thinning: float, n: int, name: str) -> Copies:
    _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    certified = np.flatnonzero(rows < n)
    probes = certified[:_PROBES]
    uniform, later = len(probes), certified[_PROBES:]
    wanted = _FOR_A_CLASS - np.bincount(y[probes], minlength=len(counts))
    small = [later[y[later] == label][: max(0, wanted[label])] for label in counts.argsort()[:_MOST_CLASSES]]
    probes = np.concatenate([probes, *small])
    found = neighbours.clusters(x, probes, counts[y[probes]])
    nearest, members, chance = found.nearest, found.members, counts[y[probes]] / len(y)

    def sizes(near: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Neighbours count as far as they share their labels, which is judged class by class."""
        totals, alike = weights.sum(axis=1), (weights * (y[near] == y[probes, None])).sum(axis=1)
        shares = np.zeros(len(probes))
        for label in np.unique(y[probes][totals > 0]):
            own = (y[probes] == label) & (totals > 0)
            shares[own] = agreement(alike[own] / totals[own], chance[own])
        return 1 + shares * totals * thinning

    copies = sizes(members, found.weights * (rows[members] < n))
    taught = (rows[nearest] >= n) & (y[nearest] == y[probes, None])
    near, plain = (thinning * (taught & kind).any(axis=1) for kind in (found.inside, found.plain))
    # A row whose label the next few rows outside its cluster have too did not need the copy.
    beyond = ~found.inside & ((~found.inside).cumsum(axis=1) <= _BEYOND)
    plain = plain * (beyond & (y[nearest] != y[probes, None])).sum(axis=1) / beyond.sum(axis=1).clip(min=1)
    share, usual = np.mean(copies[:uniform] > 1.5), np.median(copies[copies > 1.5]) if copies.max() > 1.5 else 1
    seen = f"about {max(share, 0.01):.0%} of the rows lie in clusters of {name}, of about {usual:,.0f} each"

    # The most neighbours of which at least half lie within as many places of the probe.
    apart, k = abs(rows[nearest] - rows[probes, None]) + n * (rows[nearest] >= n), np.arange(1, nearest.shape[1] + 1)
    close = ((apart[:, :, None] <= k * thinning) & (k[:, None] <= k)).sum(axis=1)
    reach = (k * ((2 * close >= k) & (k <= counts[y[probes], None] * 0.1))).max(axis=1, keepdims=True)
    in_a_row = sizes(nearest, (k <= reach) & (apart <= reach * thinning))
    return Copies(
        Finding(seen, rows[probes], copies, uniform),
        near,
        plain,
        Finding("most rows are nearest to those just before and after them", rows[probes], in_a_row, uniform),
    )
