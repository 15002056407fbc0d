"""Clusters of near neighbours. A few hundred probes are compared with all rows, so the time is linear in n."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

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

    nearest: Tensor
    # Which of those are in the probe's cluster, and which are so near as to be plain copies.
    inside: Tensor
    plain: Tensor
    members: Tensor
    # How many rows each of `members` stands for, or 0 past the cluster's end.
    weights: Tensor


def clusters(x: Tensor, probes: Tensor, class_sizes: Tensor) -> Clusters:
    """`x` holds rows in random order, and `class_sizes` says how many of them have each probe's class."""
    # In few dimensions, independent rows lie closer together than float32 can tell from zero.
    x = (x - x.mean(dim=0)).to(torch.float64 if x.shape[1] <= 16 else torch.float32)
    floor = 50 * torch.finfo(x.dtype).eps * float(x.square().sum(dim=1).mean()) + 1e-30
    count, size, found = min(_NEIGHBOURS, len(x) - 1), len(x), None
    while True:
        squares, nearest = _nearest(x[probes], x[:size], count, probes)
        logs, weight = squares.clamp(min=floor).log() / 2, len(x) / size
        members = _members(logs, x.shape[1], _SHARE_OF_CLASS * class_sizes / weight)
        if len(tried := members.nonzero()[:, 0]):
            found_by = probes[tried], nearest[tried], members[tried]
            members[tried] *= _closed(x[:size], *found_by) & _tight(x, *found_by)
        inside = _first(members, count) | (squares <= floor)
        if found is None:
            plain = inside & (logs < logs.gather(1, members[:, None]) - math.log(_PLAINLY)) | (squares <= floor)
            found = Clusters(nearest, inside, plain, nearest.clone(), inside.float())
        # A count from a thinner sample is rougher, so it is used only where it shows something larger.
        larger = (inside.sum(dim=1) >= 9) & (inside.sum(dim=1) * weight > 2 * found.weights.sum(dim=1))
        found.members[larger], found.weights[larger] = nearest[larger], weight * inside[larger]
        if size <= _THINNING * count // 2:
            return found
        size = max(size // _THINNING, 2 * count)


def _first(counts: Tensor, width: int) -> Tensor:
    return torch.arange(width) < counts[:, None]


def _nearest(queries: Tensor, x: Tensor, count: int, own: Tensor) -> tuple[Tensor, Tensor]:
    """Squared distances and row numbers, leaving out each query's `own` row."""
    lengths, parts = x.square().sum(dim=1), []
    for rows, part in zip(*(each.split(max(16, (1 << 21) // len(x))) for each in (own, queries)), strict=True):
        squares = torch.addmm(lengths, part, x.T, alpha=-2)
        present = (rows < len(x)).nonzero()[:, 0]
        squares[present, rows[present]] = math.inf
        parts.append(squares.topk(count, largest=False))
    squares, nearest = map(torch.cat, zip(*parts, strict=True))
    return squares + queries.square().sum(dim=1, keepdim=True), nearest


def _members(logs: Tensor, width: int, most: Tensor) -> Tensor:
    """How many neighbours lie before the plainest gap in the logarithms of their distances.

    Among independent rows of local dimension D, (r_k / r_k+1)^(kD) is uniform. D is read from beyond the gap.
    """
    k = torch.arange(1, max(2, logs.shape[1] * 3 // 4))
    beyond = (k + k.clamp(min=8)).clamp(max=logs.shape[1] - 1)
    gaps = logs[:, k] - logs[:, k - 1]
    dimensions = ((beyond + 1) / (k + 1)).log() / (logs[:, beyond] - logs[:, k]).clamp(min=1e-9)
    surprises = k * dimensions.clamp(max=min(width, _MOST_DIMENSIONS)) * gaps
    best = surprises.where((gaps > math.log(_WIDER)) & (k <= most[:, None]), 0).max(dim=1)
    return k[best.indices].where(best.values > _SURPRISE, 0)


def _closed(x: Tensor, probes: Tensor, nearest: Tensor, members: Tensor) -> Tensor:
    """Whether a member sees the same cluster. On a grid, each row has a gap around it and yet there is no cluster."""
    member, first = nearest.gather(1, members[:, None] // 2)[:, 0], _first(members, nearest.shape[1])
    theirs = _nearest(x[member], x, nearest.shape[1], member)[1].where(first, -1)
    ours = torch.cat([probes[:, None], nearest.where(first, -2)], dim=1)
    return (theirs[:, :, None] == ours[:, None]).any(dim=2).sum(dim=1) >= 0.8 * members


def _tight(x: Tensor, probes: Tensor, nearest: Tensor, members: Tensor) -> Tensor:
    """Whether members are alike in the measured columns. Rows that only share their categories are not copies."""
    sample = x[:500]
    measured = (sample.sort(dim=0).values.diff(dim=0) != 0).sum(dim=0) >= 8
    inside = _first(members, nearest.shape[1])
    within = ((x[nearest] - x[probes, None]).square_() @ measured.to(x.dtype) * inside).sum(dim=1)
    overall = (sample.var(dim=0) + x[probes].square()) @ measured.to(x.dtype)
    # In few columns, the nearest rows of one category are alike anyway.
    return within <= 0.35 * (measured.sum() / 4).clamp(max=1) ** 2 * members * overall
