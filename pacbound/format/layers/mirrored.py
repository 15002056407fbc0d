"""A network that also looks at the mirror image."""

import torch
from torch import Tensor, nn


class Mirrored(nn.Module):
    """Mixes in a share of a network's output for the mirror image."""

    def __init__(self, network: nn.Module, share: float = 0.5) -> None:
        super().__init__()
        self.network, self.share = network, share

    def forward(self, x: Tensor) -> Tensor:
        plain, mirrored = self.network(torch.cat([x, x.flip(-1)])).unflatten(0, (2, -1))
        return plain.lerp(mirrored, self.share)
