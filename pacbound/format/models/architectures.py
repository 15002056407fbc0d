"""The fully trained built-in networks, for any image size and number of channels. None has batch statistics."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.layers import images
from pacbound.format.models.network import Standardize

Shape = tuple[int, ...]


def _reader(shape: Shape) -> nn.Module:
    """Images are standardised one by one. A table's columns were scaled by its schema."""
    return Standardize() if len(shape) > 1 else nn.Identity()


def _fit(shape: Shape, smallest: int, largest: int) -> tuple[nn.Module, int, int]:
    """A layer that brings each side of an image into a range, and the sides that result."""
    height, width = (min(max(side, smallest), largest) for side in shape[1:])
    return nn.Identity() if (height, width) == shape[1:] else nn.AdaptiveAvgPool2d((height, width)), height, width


def mlp(shape: Shape, classes: int) -> nn.Module:
    return nn.Sequential(
        _reader(shape),
        nn.Flatten(),
        nn.Linear(math.prod(shape), 128),
        nn.ReLU(),
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )


def lenet5(shape: Shape, classes: int) -> nn.Module:
    fit, height, width = _fit(shape, 16, 64)
    return nn.Sequential(
        fit,
        Standardize(),
        nn.Conv2d(shape[0], 20, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(20, 50, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(50 * (height // 4 - 3) * (width // 4 - 3), 500),
        nn.ReLU(),
        nn.Linear(500, classes),
    )


def cnn(shape: Shape, classes: int) -> nn.Sequential:
    fit, height, width = _fit(shape, 16, 32)
    first = 24 if shape[0] == 1 else 32
    return nn.Sequential(
        fit,
        images.Tones(),
        Standardize(),
        nn.Conv2d(shape[0], first, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(first, 32, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(32, 48, 3, padding=1),
        nn.ReLU(),
        nn.AvgPool2d(3, 2, padding=1),
        nn.Flatten(),
        nn.Linear(48 * math.ceil(height // 4 / 2) * math.ceil(width // 4 / 2), classes),
    )


def start_from_wavelets(network: nn.Module) -> None:
    """`cnn`'s first 24 filters start as wavelets of either sign on the brightness, and its last layer at zero."""
    first, *_, last = (weight.detach() for weight in network.parameters() if weight.ndim > 1)
    bank = 1.4 * functional.normalize(images.wavelets(6).flatten(1)).view(-1, 5, 5)
    first[:24] = 0
    first[:24, 0] = torch.cat([bank, -bank])
    last.zero_()


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stride, self.added = outputs // inputs, outputs - inputs
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, self.stride, padding=1, bias=False),
            nn.GroupNorm(4, outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
            nn.GroupNorm(4, outputs),
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = functional.pad(x[:, :, :: self.stride, :: self.stride], (0, 0, 0, 0, 0, self.added))
        return (shortcut + self.branch(x)).relu()


def resnet20(shape: Shape, classes: int) -> nn.Module:
    """He et al. (2016), with group normalisation in place of batch normalisation."""
    widths = [16] * 4 + [32] * 3 + [64] * 3
    return nn.Sequential(
        _fit(shape, 8, 64)[0],
        Standardize(),
        nn.Conv2d(shape[0], 16, 3, padding=1, bias=False),
        nn.GroupNorm(4, 16),
        nn.ReLU(),
        *map(_Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.LayerNorm(64),
        nn.Linear(64, classes),
    )
