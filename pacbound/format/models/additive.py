"""A piecewise-linear curve for each numeric column, added up."""

import math

import torch
from torch import Tensor, nn

from pacbound.format.layers.head import Head
from pacbound.format.models.base import Model
from pacbound.format.models.network import Network
from pacbound.format.support.errors import InputError


class Hinges(nn.Module):
    """Adds bends to the first `numeric` features, so that a linear head fits a piecewise-linear curve to each."""

    KNOTS = (-1.0, 0.0, 1.0, 2.0)

    def __init__(self, numeric: int) -> None:
        super().__init__()
        self.numeric = numeric

    def forward(self, x: Tensor) -> Tensor:
        numbers = x[:, : self.numeric]
        # Each bend opens away from the centre, where it touches the fewest examples.
        return torch.cat([x, *(((numbers - knot) * math.copysign(1, knot)).relu() for knot in self.KNOTS)], dim=1)


class Additive(Model):
    needs_images = False

    def network(self) -> Network:
        shape = self.shape
        numeric = (self.prior.data.preparation or {}).get("numeric", shape[0])
        if len(shape) > 1 or not isinstance(numeric, int) or not 0 <= numeric <= shape[0]:
            raise InputError(f"additive needs a table or rows of numbers, and these inputs have shape {shape}.")
        return Network(Head(shape[0] + len(Hinges.KNOTS) * numeric, self.classes, Hinges(numeric)))
