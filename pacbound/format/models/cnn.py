"""A small convolutional network that starts from wavelets."""

import math
from typing import ClassVar

import torch
from torch import nn
from torch.nn import functional

from pacbound.format.layers import images
from pacbound.format.layers.mirrored import Mirrored
from pacbound.format.layers.standardize import Standardize
from pacbound.format.models.initial import Layered
from pacbound.format.models.network import Network
from pacbound.format.models.sides import fitted_sides

_UPRIGHT = images.Upright()


class Cnn(Layered):
    option_values: ClassVar = images.OPTION_VALUES

    def network(self) -> Network:
        body, options = super().network().body, self.header.options
        _start_from_wavelets(body)
        share = images.MIRRORS[options["mirror"]]
        return Network(Mirrored(body, share) if share else body, _UPRIGHT if options["upright"] else None)

    def layers(self) -> nn.Module:
        fit, height, width = fitted_sides(self.shape, 16, 32)
        first = 24 if self.shape[0] == 1 else 32
        return nn.Sequential(
            fit,
            images.Tones(),
            Standardize(),
            nn.Conv2d(self.shape[0], first, 5, padding=2),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(first, 32, 3, padding=1),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(32, 48, 3, padding=1),
            nn.ReLU(),
            nn.AvgPool2d(3, 2, padding=1),
            nn.Flatten(),
            nn.Linear(48 * math.ceil(height // 4 / 2) * math.ceil(width // 4 / 2), self.classes),
        )


def _start_from_wavelets(network: nn.Module) -> None:
    """The first 24 filters start as wavelets of either sign on the brightness, and the last layer at zero."""
    first, *_, last = (weight.detach() for weight in network.parameters() if weight.ndim > 1)
    bank = 1.4 * functional.normalize(images.wavelets(6).flatten(1)).view(-1, 5, 5)
    first[:24] = 0
    first[:24, 0] = torch.cat([bank, -bank])
    last.zero_()
