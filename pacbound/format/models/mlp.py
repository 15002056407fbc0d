"""Two hidden layers of 128 units."""

import math

from torch import nn

from pacbound.format.layers.standardize import Standardize
from pacbound.format.models.initial import Layered


class Mlp(Layered):
    needs_images = False

    def layers(self) -> nn.Module:
        return nn.Sequential(
            Standardize() if len(self.shape) > 1 else nn.Identity(),
            nn.Flatten(),
            nn.Linear(math.prod(self.shape), 128),
            nn.ReLU(),
            nn.Linear(128, 128),
            nn.ReLU(),
            nn.Linear(128, self.classes),
        )

    def widest_layer(self) -> int:
        return 128 * math.prod(self.shape)
