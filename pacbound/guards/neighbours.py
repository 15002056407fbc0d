"""Clusters of near neighbours. A few hundred probes are compared with all rows, so the time is linear in n."""

import math
from dataclasses import dataclass

import numpy as np

_NEIGHBOURS = 96
# A cluster too large to be seen among so many neighbours is looked for in a sample that is this many times thinner.
_THINNING = 6
# A gap is an edge if the next distance is this much longer, and independent rows leave such a gap once in e^8 tries.
_WIDER, _SURPRISE = 1.1, 8.0
_MOST_DIMENSIONS = 30
# A plain copy is this many times nearer than the first row outside the cluster.
_PLAINLY = 8
# One cluster that holds much of its class may simply be what that class looks like.
_SHARE_OF_CLASS = 0.3


@dataclass(frozen=True)
class Clusters:
    """Each has a row for each probe. The first three are about all rows, and the others may be about a sample."""

    nearest: np.ndarray
    # Which of those are in the probe's cluster, and which are so near as to be plain copies.
    inside: np.ndarray
    plain: np.ndarray
    members: np.ndarray
    # How many rows each of `members` stands for, or 0 past the cluster's end.
    weights: np.ndarray


def clusters(x: np.ndarray, probes: np.ndarray, class_sizes: np.ndarray) -> Clusters:
    """`x` holds rows in random order, and `class_sizes` says how many of them have each probe's class."""
    # In few dimensions, independent rows lie closer together than float32 can tell from zero.
    x = (x - x.mean(axis=0, dtype=np.float64).astype(x.dtype)).astype(
        np.float64 if x.shape[1] <= 16 else np.float32, copy=False
    )
    floor = 50 * float(np.finfo(x.dtype).eps) * float(_lengths(x).mean(dtype=np.float64)) + 1e-30
    count, size, found = min(_NEIGHBOURS, len(x) - 1), len(x), None
    while True:
        squares, nearest = _nearest(x[probes], x[:size], count, probes)
        logs, weight = np.log(squares.clip(min=floor)) / 2, len(x) / size
        members = _members(logs, x.shape[1], _SHARE_OF_CLASS * class_sizes / weight)
        if len(tried := np.flatnonzero(members)):
            found_by = probes[tried], nearest[tried], members[tried]
            members[tried] *= _closed(x[:size], *found_by) & _tight(x, *found_by)
        inside = _first(members, count) | (squares <= floor)
        if found is None:
            plain = inside & (logs < np.take_along_axis(logs, members[:, None], 1) - math.log(_PLAINLY)) | (
                squares <= floor
            )
            found = Clusters(nearest, inside, plain, nearest.copy(), inside.astype(np.float32))
        # A count from a thinner sample is rougher, so it is used only where it shows something larger.
        larger = (inside.sum(axis=1) >= 9) & (inside.sum(axis=1) * weight > 2 * found.weights.sum(axis=1))
        found.members[larger], found.weights[larger] = nearest[larger], weight * inside[larger]
        if size <= _THINNING * count // 2:
            return found
        size = max(size // _THINNING, 2 * count)


def _first(counts: np.ndarray, width: int) -> np.ndarray:
    return np.arange(width) < counts[:, None]


def _lengths(x: np.ndarray) -> np.ndarray:
    """The squared length of each row."""
    return np.einsum("ij,ij->i", x, x)


def _nearest(queries: np.ndarray, x: np.ndarray, count: int, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and row numbers, leaving out each query's `own` row."""
    lengths, step, parts = _lengths(x), max(16, (1 << 21) // len(x)), []
    for start in range(0, len(own), step):
        rows, squares = own[start : start + step], -2 * queries[start : start + step] @ x.T
        squares += lengths
        present = np.flatnonzero(rows < len(x))
        squares[present, rows[present]] = math.inf
        parts += [_smallest(each, count) for each in squares]
    squares, nearest = map(np.stack, zip(*parts, strict=True))
    return squares + _lengths(queries)[:, None], nearest


def _smallest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """In order, with their places. Those of a first part give a limit, which spares sorting most of the rest."""
    limit = np.partition(values[: max(len(values) // 8, 8 * count)], count - 1)[count - 1]
    places = np.flatnonzero(~(values > limit))
    places = places[values[places].argpartition(count - 1)[:count]]
    places = places[values[places].argsort()]
    return values[places], places


def _members(logs: np.ndarray, width: int, most: np.ndarray) -> np.ndarray:
    """How many neighbours lie before the plainest gap in the logarithms of their distances.

    Among independent rows of local dimension D, (r_k / r_k+1)^(kD) is uniform. D is read from beyond the gap.
    """
    k = np.arange(1, max(2, logs.shape[1] * 3 // 4))
    beyond = (k + k.clip(min=8)).clip(max=logs.shape[1] - 1)
    gaps = logs[:, k] - logs[:, k - 1]
    dimensions = np.log((beyond + 1) / (k + 1)) / (logs[:, beyond] - logs[:, k]).clip(min=1e-9)
    surprises = k * dimensions.clip(max=min(width, _MOST_DIMENSIONS)) * gaps
    surprises = np.where((gaps > math.log(_WIDER)) & (k <= most[:, None]), surprises, 0)
    return np.where(surprises.max(axis=1) > _SURPRISE, k[surprises.argmax(axis=1)], 0)


def _closed(x: np.ndarray, probes: np.ndarray, nearest: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Whether a member sees the same cluster. On a grid, each row has a gap around it and yet there is no cluster."""
    member, first = nearest[np.arange(len(nearest)), members // 2], _first(members, nearest.shape[1])
    theirs = np.where(first, _nearest(x[member], x, nearest.shape[1], member)[1], -1)
    ours = np.hstack([probes[:, None], np.where(first, nearest, -2)])
    return (theirs[:, :, None] == ours[:, None]).any(axis=2).sum(axis=1) >= 0.8 * members


def _tight(x: np.ndarray, probes: np.ndarray, nearest: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Whether members are alike in the measured columns. Rows that only share their categories are not copies."""
    sample = x[:500]
    measured = (np.diff(np.sort(sample, axis=0), axis=0) != 0).sum(axis=0) >= 8
    inside = _first(members, nearest.shape[1])
    within = (np.square(x[nearest] - x[probes, None]) @ measured.astype(x.dtype) * inside).sum(axis=1)
    overall = (sample.var(axis=0, ddof=1) + np.square(x[probes])) @ measured.astype(x.dtype)
    # In few columns, the nearest rows of one category are alike anyway.
    return within <= 0.35 * min(measured.sum() / 4, 1) ** 2 * members * overall
