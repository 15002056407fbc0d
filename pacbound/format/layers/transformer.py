"""A transformer layer whose tokens talk through a discrete bottleneck (Liu et al., 2021)."""

from torch import Tensor, nn

from pacbound.format.layers.communication import attend, channel
from pacbound.format.support.errors import InputError


class DiscreteTransformerLayer(nn.Module):
    """A pre-norm encoder layer on (batch, tokens, features), whose attention output is discretized."""

    def __init__(self, features: int, heads: int = 2, levels: int | None = 16, groups: int = 4) -> None:
        super().__init__()
        if heads < 1 or features % heads:
            raise InputError(f"{features} features cannot be shared among {heads} heads. Choose a divisor.")
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, 3 * features))
        self.merge = nn.Linear(features, features)
        self.bottleneck = channel(features, levels, groups)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(features), nn.Linear(features, 2 * features), nn.ReLU(), nn.Linear(2 * features, features)
        )

    def forward(self, x: Tensor) -> Tensor:
        by_head = self.project(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        attended = attend(*by_head.chunk(3, dim=-1)).transpose(1, 2).flatten(2)
        x = x + self.bottleneck(self.merge(attended))
        return x + self.feed_forward(x)
