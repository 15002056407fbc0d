"""Bringing each example to one mean and spread."""

from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.layers.basic import channels_last


class Standardize(nn.Module):
    """Centres and scales each example by itself alone, so that no statistic of a dataset is needed."""

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        return channels_last(functional.layer_norm(x, x.shape[1:], eps=1e-2) * self.gain)
