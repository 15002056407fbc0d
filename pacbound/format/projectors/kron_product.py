"""The Kronecker product of two small random matrices (Lotfi et al. 2022)."""

import math

from torch import Tensor, nn

from pacbound.format.projectors.base import as_float32, padded
from pacbound.format.projectors.permuted import Permuted, ceil_sqrt
from pacbound.format.seeds import Stream


class KronProduct(Permuted):
    """(Q1 x Q2) z = Q1 Z Q2^T with orthonormal factors, in O(D sqrt d) time."""

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim, stream)
        columns = ceil_sqrt(dim)
        self.left = nn.Buffer(as_float32(stream.orthonormal(math.ceil(size / self.side), math.ceil(dim / columns))))
        self.right = nn.Buffer(as_float32(stream.orthonormal(self.side, columns)))

    def forward(self, z: Tensor) -> Tensor:
        return self.deal(self.left @ padded(z, self.left.shape[1], self.right.shape[1]) @ self.right.T)
