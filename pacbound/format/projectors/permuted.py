"""What the Kronecker projectors share."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from pacbound.format.projectors.base import Projector
from pacbound.format.seeds import Stream


def ceil_sqrt(value: int) -> int:
    return math.isqrt(value - 1) + 1


class _Deal(torch.autograd.Function):
    """`index_select` for indices that never repeat, whose gradient then needs no sums."""

    @staticmethod
    def forward(context: Any, values: Tensor, order: Tensor) -> Tensor:
        context.order, context.count = order, len(values)
        return values.index_select(0, order)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.new_zeros(context.count).scatter_(0, context.order, gradient), None


class Permuted(Projector):
    """Fills a square grid of at least `size` entries, and deals them out to the weights at random."""

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim, stream)
        self.side = ceil_sqrt(size)
        self.order = nn.Buffer(torch.from_numpy(stream.permutation(size)))

    def deal(self, grid: Tensor) -> Tensor:
        return _Deal.apply(grid.flatten(), self.order)
