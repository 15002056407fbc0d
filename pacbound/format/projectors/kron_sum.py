"""The Kronecker sum of two small random matrices (Lotfi et al. 2022)."""

import math

from torch import Tensor, nn

from pacbound.format.projectors.base import as_float32, check_dim, trained_size
from pacbound.format.projectors.permuted import Permuted, ceil_sqrt
from pacbound.format.projectors.sizes import check_entries
from pacbound.format.seeds import Stream


class KronSum(Permuted):
    """(1 x R1 + R2 x 1) z / sqrt(2D) with Gaussian factors, in O(D + d sqrt D) time."""

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        check_dim("kron-sum", dim, self.rank(size), "further coordinates would cost bits and move nothing")
        check_entries("The kron-sum projector", (self.rank(size) + 1) * dim)
        super().__init__(size, dim, stream)
        self.factors = nn.Buffer(as_float32(stream.normal(self.rank(size) + 1, dim)).div_(math.sqrt(2 * size)))

    @classmethod
    def dimensions(cls, body: nn.Module) -> range:
        return super().dimensions(body)[: cls.rank(trained_size(body))]

    @staticmethod
    def rank(size: int) -> int:
        """Rows plus columns less one, which is 2 sqrt(D) - 1 for a square."""
        return math.ceil(size / ceil_sqrt(size)) + ceil_sqrt(size) - 1

    def forward(self, z: Tensor) -> Tensor:
        terms = self.factors @ z
        return self.deal(terms[self.side :, None] + terms[: self.side])
