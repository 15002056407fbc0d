"""A matrix with random orthonormal columns, for small models."""

from torch import Tensor, nn

from pacbound.format.projectors.base import Projector, as_float32, trained_size
from pacbound.format.projectors.sizes import check_entries
from pacbound.format.seeds import Stream

MAX_DENSE_ENTRIES = 1 << 25


class Dense(Projector):
    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim, stream)
        check_entries("The dense projector", size * dim, MAX_DENSE_ENTRIES)
        self.matrix = nn.Buffer(as_float32(stream.orthonormal(size, dim)))

    @classmethod
    def dimensions(cls, body: nn.Module) -> range:
        return super().dimensions(body)[: MAX_DENSE_ENTRIES // trained_size(body)]

    def forward(self, z: Tensor) -> Tensor:
        return self.matrix @ z
