"""Layers that several models have, and that a subspace treats in their own way."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Head(nn.Module):
    """A linear classifier that starts at zero, over features of about unit length and a constant.

    `prepare` has no parameters. With `ordered`, the features come in falling order of importance.
    """

    # Features of unit length need larger weights than a network's hidden units do.
    subspace_gain = 4.0

    def __init__(self, features: int, classes: int, prepare: nn.Module | None = None, ordered: bool = False) -> None:
        super().__init__()
        self.prepare, self.ordered = prepare or nn.Identity(), ordered
        self.weight = nn.Parameter(torch.zeros(classes, 1 + features))

    def features(self, x: Tensor) -> Tensor:
        return functional.pad(self.prepare(x).flatten(1), (1, 0), value=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.features(x) @ self.weight.T


def channels_last(x: Tensor) -> Tensor:
    """Convolutions and pooling keep the layout of their input, and are about twice as fast in this one."""
    return x.clone(memory_format=torch.channels_last) if x.ndim == 4 else x


def compressed_layers(network: nn.Module) -> list[Any]:
    """Those of Algorithm 8, which hold their filters as a few `stored` numbers."""
    return [layer for layer in network.modules() if getattr(layer, "is_compressed_filter", False)]
