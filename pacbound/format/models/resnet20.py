"""He et al. (2016), with group normalisation in place of batch normalisation."""

from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.layers.standardize import Standardize
from pacbound.format.models.initial import Layered
from pacbound.format.models.sides import fitted_sides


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


class ResNet20(Layered):
    def layers(self) -> nn.Module:
        widths = [16] * 4 + [32] * 3 + [64] * 3
        return nn.Sequential(
            fitted_sides(self.shape, 8, 64)[0],
            Standardize(),
            nn.Conv2d(self.shape[0], 16, 3, padding=1, bias=False),
            nn.GroupNorm(4, 16),
            nn.ReLU(),
            *map(_Residual, widths, widths[1:]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.LayerNorm(64),
            nn.Linear(64, self.classes),
        )
