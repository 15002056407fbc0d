"""Random linear maps P from d coordinates to D weights, with P^T P near the identity. P is never formed."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError

# Of the entries that a projector keeps in its factors.
MAX_ENTRIES = 1 << 28
MAX_DENSE_ENTRIES = 1 << 25


def ceil_sqrt(value: int) -> int:
    return math.isqrt(value - 1) + 1


def taper(count: int) -> np.ndarray:
    """Rising scales for coordinates. Rounding does the fine ones last, to cancel what the coarse ones left over."""
    return (np.arange(1, count + 1) / count) ** 0.3


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def _padded(z: Tensor, rows: int, columns: int) -> Tensor:
    padding = rows * columns - z.shape[-1]
    return (functional.pad(z, (0, padding)) if padding else z).unflatten(-1, (rows, columns))


def _check_dim(name: str, dim: int, largest: int, reason: str) -> None:
    if dim > largest:
        raise InputError(f"--dim {dim:,} is too large for {name} here: {reason}. The largest useful d is {largest:,}.")


def _check_entries(name: str, entries: int, limit: int = MAX_ENTRIES) -> None:
    if entries > limit:
        raise InputError(f"{name} would store {entries:,} numbers here, over its limit of {limit:,}. Lower --dim.")


class Projector(nn.Module):
    """Calling it applies P to a vector of `dim` coordinates and gives `size` weights."""

    def __init__(self, size: int, dim: int) -> None:
        super().__init__()
        _check_dim("the model", dim, size, f"it has {size:,} weights to train")
        self.size, self.dim = size, dim

    def roughly(self, z: Tensor) -> Tensor:
        """For a training step that is about to round the weights to bfloat16 anyway."""
        return self(z)


class Identity(Projector):
    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim)
        if dim != size:
            raise InputError(f"This model needs exactly {size:,} coordinates, not {dim:,}.")

    def forward(self, z: Tensor) -> Tensor:
        return z


class Dense(Projector):
    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim)
        _check_entries("The dense projector", size * dim, MAX_DENSE_ENTRIES)
        self.matrix = nn.Buffer(_tensor(stream.orthonormal(size, dim)))

    def forward(self, z: Tensor) -> Tensor:
        return self.matrix @ z


class _Deal(torch.autograd.Function):
    """`index_select` for indices that never repeat, whose gradient then needs no sums."""

    @staticmethod
    def forward(context: Any, values: Tensor, order: Tensor) -> Tensor:
        context.order, context.count = order, len(values)
        return values.index_select(0, order)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.new_zeros(context.count).scatter_(0, context.order, gradient), None


class _Permuted(Projector):
    """Fills a square grid of at least `size` entries, and deals them out to the weights at random."""

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim)
        self.side = ceil_sqrt(size)
        self.order = nn.Buffer(torch.from_numpy(stream.permutation(size)))

    def deal(self, grid: Tensor) -> Tensor:
        return _Deal.apply(grid.flatten(), self.order)


class KronProduct(_Permuted):
    """(Q1 x Q2) z = Q1 Z Q2^T with orthonormal factors, in O(D sqrt d) time."""

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim, stream)
        columns = ceil_sqrt(dim)
        self.left = nn.Buffer(_tensor(stream.orthonormal(math.ceil(size / self.side), math.ceil(dim / columns))))
        self.right = nn.Buffer(_tensor(stream.orthonormal(self.side, columns)))

    def forward(self, z: Tensor) -> Tensor:
        return self.deal(self._rows(z) @ self.right.T)

    def roughly(self, z: Tensor) -> Tensor:
        return self.deal(self._rows(z).bfloat16() @ self.right.T.bfloat16())

    def _rows(self, z: Tensor) -> Tensor:
        return self.left @ _padded(z, self.left.shape[1], self.right.shape[1])


class KronSum(_Permuted):
    """(1 x R1 + R2 x 1) z / sqrt(2D) with Gaussian factors, in O(D + d sqrt D) time."""

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        _check_dim("kron-sum", dim, self.rank(size), "further coordinates would cost bits and move nothing")
        _check_entries("The kron-sum projector", (self.rank(size) + 1) * dim)
        super().__init__(size, dim, stream)
        self.factors = nn.Buffer(_tensor(stream.normal(self.rank(size) + 1, dim)).div_(math.sqrt(2 * size)))

    @staticmethod
    def rank(size: int) -> int:
        """Rows plus columns less one, which is 2 sqrt(D) - 1 for a square."""
        return math.ceil(size / ceil_sqrt(size)) + ceil_sqrt(size) - 1

    def forward(self, z: Tensor) -> Tensor:
        terms = self.factors @ z
        return self.deal(terms[self.side :, None] + terms[: self.side])


class KronHead(Projector):
    """A Kronecker product aligned with a linear head: weights (classes x features) = C Z^T F^T.

    C spans the changes to the logits that do not move all classes alike, which no prediction could notice.
    F mixes the features at random, or just the leading ones if they are `ordered`.
    """

    def __init__(self, classes: int, features: int, dim: int, stream: Stream, ordered: bool = False) -> None:
        _check_dim("a linear head", dim, (classes - 1) * features, f"it has {features:,} inputs and {classes} classes")
        super().__init__(classes * features, dim)
        rows = min(classes - 1, dim)
        columns = math.ceil(dim / rows)
        _check_entries("The head's projector", max(features * columns, self.size))
        # Cosines of rising frequency are orthonormal, sum to zero, and treat the classes alike.
        cosines = np.cos(np.pi * np.outer(np.arange(classes) + 0.5, np.arange(1, rows + 1)) / classes)
        self.left = nn.Buffer(_tensor(cosines * math.sqrt(2 / classes)))
        mixed = columns if ordered else features
        mixing = stream.orthonormal(mixed, columns) * taper(columns)
        self.right = nn.Buffer(_tensor(np.pad(mixing * math.sqrt(mixed / columns), ((0, features - mixed), (0, 0)))))

    def matrix(self, z: Tensor) -> Tensor:
        """C Z^T: the head's weights on the projected features. `z` may have leading axes."""
        return self.left @ _padded(z, self.right.shape[1], self.left.shape[1]).mT

    def forward(self, z: Tensor) -> Tensor:
        return (self.matrix(z) @ self.right.T).flatten()


class Buckets(Projector):
    """Each weight follows one coordinate with a random sign, and the coordinates have equal shares: O(D) time.

    The columns have disjoint supports, so they are exactly orthonormal, and E[P P^T] = (d / D) I. As under a
    uniformly random subspace, (D / d) <P^T u, P^T v> has a variance of at most about 2 |u|^2 |v|^2 / d.
    """

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim)
        buckets = stream.permutation(size) % dim
        # Indices into the coordinates followed by their negatives.
        self.picks = nn.Buffer(torch.from_numpy(buckets + dim * (stream.uniform(size) < 0.5)))
        self.lengths = nn.Buffer(_tensor(np.bincount(buckets) ** 0.5))

    def forward(self, z: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """`z` may have leading axes."""
        z = z / self.lengths
        return torch.cat([z, -z], dim=-1).gather(-1, self.picks.expand(*z.shape[:-1], -1)).to(dtype)

    def project(self, weights: Tensor) -> Tensor:
        """P^T w."""
        sums = weights.new_zeros(2 * self.dim).index_add(0, self.picks, weights)
        return (sums[: self.dim] - sums[self.dim :]) / self.lengths


class Bypass(Projector):
    """The first `direct` coordinates are weights themselves. The others span a Kronecker subspace of the rest."""

    def __init__(self, size: int, dim: int, stream: Stream, direct: int) -> None:
        super().__init__(size, dim)
        if dim < (smallest := min(direct + 1, size)):
            raise InputError(
                f"--dim {dim:,} is too small for conv-filters here: the compressed filters alone take {direct:,} "
                f"coordinates. Raise --dim to at least {smallest:,}, or raise --epsilon or --eta."
            )
        self.direct = direct
        self.rest = KronProduct(size - direct, dim - direct, stream) if size > direct else None

    def forward(self, z: Tensor) -> Tensor:
        return z if self.rest is None else torch.cat([z[: self.direct], self.rest(z[self.direct :])])


GENERAL = {"kron-product": KronProduct, "kron-sum": KronSum, "dense": Dense, "identity": Identity}
