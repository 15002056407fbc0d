"""LeNet-5, as Lotfi et al. (2022) have it."""

from torch import nn

from pacbound.format.layers.standardize import Standardize
from pacbound.format.models.initial import Layered
from pacbound.format.models.sides import fitted_sides


class LeNet5(Layered):
    def layers(self) -> nn.Module:
        fit, height, width = fitted_sides(self.shape, 16, 64)
        return nn.Sequential(
            fit,
            Standardize(),
            nn.Conv2d(self.shape[0], 20, 5),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(20, 50, 5),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(50 * (height // 4 - 3) * (width // 4 - 3), 500),
            nn.ReLU(),
            nn.Linear(500, self.classes),
        )
