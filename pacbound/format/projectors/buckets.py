"""The implicit basis of a compressed filter."""

import numpy as np
import torch
from torch import Tensor, nn

from pacbound.format.projectors.base import Projector, as_float32
from pacbound.format.seeds import Stream


class Buckets(Projector):
    """Each weight follows one coordinate with a random sign, and the coordinates have equal shares: O(D) time.

    The columns have disjoint supports, so they are exactly orthonormal, and E[P P^T] = (d / D) I. As under a
    uniformly random subspace, (D / d) <P^T u, P^T v> has a variance of at most about 2 |u|^2 |v|^2 / d.
    """

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim, stream)
        buckets = stream.permutation(size) % dim
        # Indices into the coordinates followed by their negatives.
        self.picks = nn.Buffer(torch.from_numpy(buckets + dim * (stream.uniform(size) < 0.5)))
        self.lengths = nn.Buffer(as_float32(np.bincount(buckets) ** 0.5))

    def forward(self, z: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """`z` may have leading axes."""
        z = z / self.lengths
        return torch.cat([z, -z], dim=-1).gather(-1, self.picks.expand(*z.shape[:-1], -1)).to(dtype)

    def project(self, weights: Tensor) -> Tensor:
        """P^T w."""
        sums = weights.new_zeros(2 * self.dim).index_add(0, self.picks, weights)
        return (sums[: self.dim] - sums[self.dim :]) / self.lengths
