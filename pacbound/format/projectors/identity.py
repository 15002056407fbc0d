"""The coordinates are the weights themselves, as the entries of a table are."""

from torch import Tensor

from pacbound.format.projectors.base import Projector
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError


class Identity(Projector):
    scaled = False

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__(size, dim, stream)
        if dim != size:
            raise InputError(f"This model needs exactly {size:,} coordinates, not {dim:,}.")

    def forward(self, z: Tensor) -> Tensor:
        return z
