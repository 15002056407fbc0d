"""Signs in decision trees: how many rows each leaf held, and where the splits lie."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import bdtr, bdtrc, gammaln, pdtrc, xlogy
from sklearn.ensemble import BaseEnsemble

from pacbound.guards.fitted_on.parts import Part
from pacbound.guards.fitted_on.statistics import LEVEL

# A split's column, its threshold, and the sorted values in that column of the rows that reach it.
Split = tuple[int, float, np.ndarray]
_MOST_SPLITS, _MOST_ROWS = 4000, 100_000
# Above this recurrence, a column's values say nothing of which rows they came from.
OFTEN = 0.3


def same_leaves(part: Part) -> bool:
    if not (trees := _trees(part.model)[:3]):
        return False
    x = _single(part.x)
    tries = [(tree, x) for tree in trees]
    # A forest can draw its first tree's sample again, which finds the same rows if they are in the same order.
    if getattr(part.model, "bootstrap", False) and getattr(part.model, "_n_samples", None) == x.shape[0]:
        tries.append((trees[0], x[np.unique(next(part.model._get_estimators_indices()))]))
    for tree, rows in tries:
        leaves = tree.children_left < 0
        # A tree that is alone encodes a table's categories itself.
        reached = part.model.apply(part.inputs) if _is_tree(part.model) else tree.apply(rows)
        now = np.bincount(reached, minlength=tree.node_count)
        if filled_alike(part, tree.n_node_samples[leaves], now[leaves]):
            return True
    return False


def filled_alike(part: Part, then: np.ndarray, now: np.ndarray) -> bool:
    """Whether no leaf has fewer rows than in training, or none has more, although many would by chance."""
    if np.any(now < then) and np.any(now > then):
        return False
    # A stratified split fixes the count of a leaf that holds a whole class, so the largest leaves are left out.
    n, kept = now.sum(), np.argsort(-then)[len(getattr(part.model, "classes_", range(2))) :]
    fewer, equal, then, now = np.any(now < then), np.array_equal(now, then), then[kept], now[kept]
    if equal:
        counts = np.append(now, n - now.sum())
        return bool(gammaln(n + 1) + np.sum(xlogy(counts, counts / n) - gammaln(counts + 1)) < np.log(LEVEL))
    # Among leaves of one size, staying within it is likeliest if they are equally likely. So this bounds the chance
    # however the tree was grown.
    sizes, which, leaves = np.unique(then, return_inverse=True, return_counts=True)
    rows = np.bincount(which, now, len(sizes)).astype(int)
    each = bdtr(np.minimum(sizes, rows), rows, 1 / leaves) if fewer else bdtrc(sizes - 1, rows, 1 / leaves)
    return bool(leaves @ np.log(each) < np.log(LEVEL))


def splits_between_rows(part: Part) -> bool:
    if not (trees := _trees(part.model)) or sparse.issparse(part.x):
        return False
    x = _single(part.x[:_MOST_ROWS])
    return halfway(x, (split for tree in trees[: 2 * _MOST_ROWS // len(x)] for split in _splits(tree, x)))


def halfway(x: np.ndarray, splits: Iterable[Split]) -> bool:
    """Whether too many thresholds are the midpoint of the two values beside them."""
    columns: dict[int, tuple[dict[float, int], float]] = {}
    hits: set[tuple[int, float]] = set()
    decoys: set[tuple[int, float]] = set()
    by_recurrence, by_grid = {}, {}
    for j, threshold, values in islice(splits, _MOST_SPLITS):
        if j not in columns:
            distinct, counts = np.unique(x[:, j], return_counts=True)
            ranks = np.flatnonzero(counts == 1)
            columns[j] = dict(zip(distinct[ranks].tolist(), ranks.tolist(), strict=True)), recurrence(x[:, j])
        singles, chance = columns[j]
        if chance > OFTEN or not np.isfinite(threshold):
            continue
        # The very two values from training may recur.
        by_recurrence[j, threshold] = chance**2
        at = int(np.searchsorted(values, threshold))
        for low, high, found in ((at - 1, at, hits), (at - 2, at, decoys), (at - 1, at + 1, decoys)):
            if (
                low >= 0
                and high < len(values)
                and {a := float(values[low]), b := float(values[high])} <= singles.keys()
            ):
                if found is hits:
                    by_grid[j, threshold] = chance / (singles[b] - singles[a])
                if abs(a + b - 2 * threshold) <= 2.4e-7 * max(abs(a), abs(b)):
                    found.add((j, threshold))
    # On a grid, other pairs have that midpoint too. Its step gives one ceiling on how many do, and the pairs that skip
    # a neighbour give another, since they have it about as often as the nearest pairs.
    expected = sum(by_recurrence.values()) + min(sum(by_grid.values()), len(decoys)) + 1
    return bool(hits and pdtrc(len(hits) - 1, 2 * expected) < LEVEL)


def recurrence(column: np.ndarray) -> float:
    """Good and Turing's estimate, rounded up, of the chance that a rare value from elsewhere is in this column."""
    once, twice = np.bincount(np.unique(column, return_counts=True)[1], minlength=3)[1:3]
    return float(2 * (twice + 4) / max(int(once), 1))


def _splits(tree: Any, x: np.ndarray) -> Iterator[Split]:
    reached = tree.decision_path(x).tocsc()
    for node in np.flatnonzero(tree.children_left >= 0):
        rows, j = reached.indices[reached.indptr[node] : reached.indptr[node + 1]], tree.feature[node]
        yield j, tree.threshold[node], np.sort(x[rows, j])


def _trees(model: Any) -> list[Any]:
    # The members of a bag each have their own columns, and so are parts of their own.
    whole = isinstance(model, BaseEnsemble) and not hasattr(model, "estimators_features_")
    return [each.tree_ for each in (np.array(model.estimators_, object).flat if whole else [model]) if _is_tree(each)]


def _is_tree(model: Any) -> bool:
    return hasattr(getattr(model, "tree_", None), "n_node_samples")


def _single(x: Any) -> Any:
    """Trees read single precision."""
    return sparse.csr_matrix(x, dtype="float32") if sparse.issparse(x) else np.ascontiguousarray(x, "float32")
