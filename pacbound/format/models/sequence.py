"""Built-in models that read an image row by row. Their codebooks are constants, so the message holds all they learn."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.layers.communication import RIM, DiscreteTransformerLayer
from pacbound.format.models.network import Head, Standardize

# Each row brings hard choices, and each of those a small chance of a near-tie, which counts as an error.
_SIDE = 14


class _Rows(nn.Module):
    """From images to (batch, rows, features), with neither side longer than `_SIDE`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.rows, columns = (min(side, _SIDE) for side in shape[1:])
        self.features = shape[0] * columns
        self.prepare = nn.Sequential(nn.AdaptiveAvgPool2d((self.rows, columns)), Standardize())

    def forward(self, x: Tensor) -> Tensor:
        return self.prepare(x).transpose(1, 2).flatten(2)


class _Positions(nn.Module):
    def __init__(self, rows: int, features: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(rows, features))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class _Quiet(nn.Module):
    """Codes much shorter than the vectors would all be nearly tied, so it is the bottleneck's output that is scaled."""

    def forward(self, x: Tensor) -> Tensor:
        return 0.1 * x


def _for_a_subspace(layer: nn.Module, deviation: float, gain: float) -> nn.Module:
    """Fix the codes, and give the layer's weights a smaller share of each coordinate.

    A straight-through gradient promises changes that fixed codes cannot deliver. At a full share it can
    drown the true gradient of the other layers.
    """
    for part in layer.modules():
        part.subspace_gain = gain  # type: ignore[assignment]
        if isinstance(part, DiscreteBottleneck):
            part.fix_codebook(deviation)
    return layer


def _head(features: int, classes: int) -> nn.Module:
    """Over the outputs for all rows: a short message cannot also teach a network to remember."""
    return Head(features, classes, Standardize(features**-0.5))


def rim(shape: tuple[int, ...], classes: int) -> nn.Module:
    rows, hidden, modules = _Rows(shape), 12, 3
    layer = RIM(rows.features, hidden, modules, active=2, levels=8, groups=2)
    layer.bottleneck = nn.Sequential(layer.bottleneck, _Quiet())
    return nn.Sequential(
        rows, _for_a_subspace(layer, deviation=0.2, gain=0.6), _head(rows.rows * modules * hidden, classes)
    )


def transformer(shape: tuple[int, ...], classes: int) -> nn.Module:
    rows, features = _Rows(shape), 24
    return nn.Sequential(
        rows,
        nn.Linear(rows.features, features),
        _Positions(rows.rows, features),
        _for_a_subspace(DiscreteTransformerLayer(features, heads=2, levels=8, groups=4), deviation=0.2, gain=0.1),
        _head(rows.rows * features, classes),
    )


MODELS: dict[str, Callable[[tuple[int, ...], int], nn.Module]] = {"rim": rim, "transformer": transformer}
