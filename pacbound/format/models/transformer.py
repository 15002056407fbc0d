"""One transformer layer over an image's rows, with discretized attention."""

import torch
from torch import Tensor, nn

from pacbound.format.layers.rows import Rows, fixed_codes, head_over_rows, with_gain
from pacbound.format.layers.transformer import DiscreteTransformerLayer
from pacbound.format.models.initial import Layered


class _Positions(nn.Module):
    def __init__(self, rows: int, features: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(rows, features))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class Transformer(Layered):
    def layers(self) -> nn.Module:
        rows, features = Rows(self.shape), 24
        layer = DiscreteTransformerLayer(features, heads=2, levels=None)
        layer.bottleneck = fixed_codes(features, groups=4)
        embedding = nn.Linear(rows.features, features), _Positions(rows.rows, features)
        return nn.Sequential(
            rows, *embedding, with_gain(layer, 0.1), head_over_rows(rows.rows * features, self.classes)
        )
