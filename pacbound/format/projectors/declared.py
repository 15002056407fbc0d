"""A user's own projector. Like a user's model, it is part of the prior, and is named again to verify."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacbound.format.messages.bits import MessageError
from pacbound.format.names import display_name
from pacbound.format.priors.base import Prior
from pacbound.format.priors.user import resolve
from pacbound.format.projectors.base import Projector, as_float32, trained_size
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError, users_code


class Draws:
    """The only randomness that a user's projector may have: the seed's, as tensors that every machine agrees on."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def uniform(self, *shape: int) -> Tensor:
        return self._tensor(self._stream.uniform(*shape))

    def normal(self, *shape: int) -> Tensor:
        return self._tensor(self._stream.normal(*shape))

    def orthonormal(self, rows: int, columns: int) -> Tensor:
        return self._tensor(self._stream.orthonormal(rows, columns))

    def permutation(self, size: int) -> Tensor:
        return self._tensor(self._stream.permutation(size))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return as_float32(values) if values.dtype.kind == "f" else torch.from_numpy(values)


def make_projector(builder: Any, size: int, dim: int, draws: Draws) -> nn.Module:
    name = display_name(builder)
    with users_code(f"Building {name}"):
        made = resolve(builder)(size, dim, draws)
    if not isinstance(made, nn.Module):
        raise InputError(f"{name} gives {type(made).__name__}, where a torch.nn.Module is needed.")
    return made.eval()


class Declared(Projector):
    def __init__(self, size: int, dim: int, stream: Stream, builder: Any) -> None:
        super().__init__(size, dim, stream)
        self.own = make_projector(builder, size, dim, Draws(stream)).requires_grad_(False)

    @classmethod
    def of(cls, body: nn.Module, dim: int, stream: Stream, prior: Prior) -> Projector:
        if prior.projector is None:
            raise MessageError("The message names a declared projector, and the certificate declares none.")
        return cls(trained_size(body), dim, stream, prior.projector)

    def forward(self, z: Tensor) -> Tensor:
        with users_code("Running the projector"):
            weights = self.own(z)
        if not isinstance(weights, Tensor) or weights.shape != (self.size,):
            raise InputError(
                f"The projector must turn {self.dim:,} coordinates into a vector of {self.size:,} weights."
            )
        return weights.float()
