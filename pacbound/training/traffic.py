"""What passes through a model's discrete bottlenecks, for their losses and their diagnostics."""

from typing import Self

import torch
from torch import Tensor, nn

from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.layers.codes import NearestCodes


class Traffic:
    """Records what enters each bottleneck of a model inside a `with` block, however often each is called."""

    def __init__(self, model: nn.Module) -> None:
        self._heard: dict[NearestCodes, list[Tensor]] = {
            layer: [] for layer in model.modules() if isinstance(layer, NearestCodes)
        }

    def __enter__(self) -> Self:
        self._hooks = [
            layer.register_forward_pre_hook(lambda _, given, heard=heard: heard.append(given[0]))
            for layer, heard in self._heard.items()
        ]
        return self

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def take(self) -> dict[NearestCodes, Tensor]:
        """The vectors (count, features) that each bottleneck has had since they were last taken."""
        taken = {}
        for layer, heard in self._heard.items():
            if heard:
                taken[layer] = torch.cat([h.reshape(-1, layer.features) for h in heard])
                heard.clear()
        return taken

    def loss(self) -> Tensor:
        """Take the vectors, and add up every bottleneck's codebook and commitment losses."""
        trained = [(layer, h) for layer, h in self.take().items() if isinstance(layer, DiscreteBottleneck)]
        return sum((loss for layer, h in trained for loss in layer.losses(h)), torch.zeros(()))
