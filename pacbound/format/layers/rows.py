"""Parts of the models that read an image row by row. Their codes are constants, so the message holds all they learn."""

import torch
from torch import Tensor, nn

from pacbound.format.layers.codes import NearestCodes
from pacbound.format.layers.head import Head
from pacbound.format.layers.standardize import Standardize
from pacbound.format.seeds import Stream

# Each row brings hard choices, and each of those a small chance of a near-tie, which counts as an error.
_SIDE = 14


class Rows(nn.Module):
    """From images to (batch, rows, features), with neither side longer than `_SIDE`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.rows, columns = (min(side, _SIDE) for side in shape[1:])
        self.features = shape[0] * columns
        self.prepare = nn.Sequential(nn.AdaptiveAvgPool2d((self.rows, columns)), Standardize())

    def forward(self, x: Tensor) -> Tensor:
        return self.prepare(x).transpose(1, 2).flatten(2)


def fixed_codes(features: int, groups: int) -> nn.Module:
    """Eight constants from a fixed seed. They cost no bits, and no training moves them."""
    layer = NearestCodes(features, 8, groups)
    values = Stream(0, "codebook").normal(*layer.codebook.shape) * 0.2
    del layer.codebook
    layer.codebook = nn.Buffer(torch.from_numpy(values).float())
    return layer


def with_gain[M: nn.Module](layer: M, gain: float) -> M:
    """Give a layer's weights a smaller share of each coordinate. A straight-through gradient promises changes that
    fixed codes cannot deliver, and at a full share it can drown the true gradient of the other layers."""
    for part in layer.modules():
        part.subspace_gain = gain  # type: ignore[assignment]
    return layer


def head_over_rows(features: int, classes: int) -> nn.Module:
    """Over the outputs for all rows: a short message cannot also teach a network to remember."""
    return Head(features, classes, Standardize(features**-0.5))
