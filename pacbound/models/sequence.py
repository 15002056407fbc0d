"""Built-in models that read an image row by row. Their codebooks are constants, so the message holds all they learn."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pacbound.models.bottleneck import DiscreteBottleneck
from pacbound.models.communication import RIM, DiscreteTransformerLayer
from pacbound.models.network import Standardize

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


def _with_fixed_codes(network: nn.Module, deviation: float) -> nn.Module:
    for layer in network.modules():
        if isinstance(layer, DiscreteBottleneck):
            layer.fix_codebook(deviation)
    return network


def rim(shape: tuple[int, ...], classes: int) -> nn.Module:
    """The head reads every step's state: a short message cannot also teach the modules to remember."""
    rows, hidden, modules = _Rows(shape), 12, 3
    network = nn.Sequential(
        rows,
        RIM(rows.features, hidden, modules, active=2, levels=8, groups=2),
        nn.Flatten(),
        nn.LayerNorm(rows.rows * modules * hidden, elementwise_affine=False),
        nn.Linear(rows.rows * modules * hidden, classes),
    )
    return _with_fixed_codes(network, 0.03)


def transformer(shape: tuple[int, ...], classes: int) -> nn.Module:
    rows, features = _Rows(shape), 24
    network = nn.Sequential(
        rows,
        nn.Linear(rows.features, features),
        _Positions(rows.rows, features),
        DiscreteTransformerLayer(features, heads=2, levels=8, groups=4),
        nn.Flatten(),
        nn.Linear(rows.rows * features, classes),
    )
    return _with_fixed_codes(network, 0.2)


MODELS: dict[str, Callable[[tuple[int, ...], int], nn.Module]] = {"rim": rim, "transformer": transformer}
