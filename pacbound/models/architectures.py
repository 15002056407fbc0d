"""The fully trained built-in networks, for any image size and number of channels. None has batch statistics."""

import math

from torch import Tensor, nn
from torch.nn import functional

from pacbound.models.network import Standardize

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


def cnn(shape: Shape, classes: int) -> nn.Module:
    fit, height, width = _fit(shape, 8, 32)
    return nn.Sequential(
        fit,
        Standardize(),
        nn.Conv2d(shape[0], 16, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * (height // 4) * (width // 4), classes),
    )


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
