"""For each loss: what training minimises in its place, and what a message's bits are worth in it."""

import math
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pacbound.format.certificate import DatasetInfo
from pacbound.format.losses import limited, loss_of
from pacbound.format.losses.regression import predicted
from pacbound.training import objective
from pacbound.training.lengths import complexity_of_bits


class Errors:
    def __init__(self, data: DatasetInfo, options: dict[str, int], n: int, delta: float) -> None:
        self.data, self.loss, self.n, self.delta = data, loss_of(data, options), n, delta

    def first_figures(self) -> tuple[float, float]:
        """The loss and its stand-in, as they are taken to be until an epoch has shown them."""
        return 0.1, 0.2

    def losses(self, outputs: Tensor, targets: Tensor, power: float, ramp: Tensor | float) -> tuple[Tensor, Tensor]:
        """Each example's stand-in, which is convex while `ramp` is near 0, and its real loss."""
        labels = targets.argmax(dim=1) if targets.is_floating_point() else targets
        return objective.surrogate(outputs, targets, power * ramp), outputs.argmax(1) != labels

    def bound(self, mean: float, bits: float) -> float:
        return objective.estimated_bound(mean, bits, self.n, self.delta)

    def price(self, mean: float, stand_in: float, dim: int) -> float:
        """The stand-in that is worth one nat of message."""
        return objective.price_of_a_nat(mean, stand_in, dim, self.n, self.delta)


class _BeyondTolerance(Errors):
    def losses(self, outputs: Tensor, targets: Tensor, power: float, ramp: Tensor | float) -> tuple[Tensor, Tensor]:
        assert self.data.target
        distances, width = (predicted(outputs, self.data) - targets).abs(), cast(float, self.data.options["tolerance"])
        # The stand-in is no narrower than a part of the targets' spread, so that far examples still pull.
        relative = distances.float() / max(width, self.data.target[1] / 8)
        return torch.lerp(relative / 2, relative**2 / (1 + relative**2), ramp), distances > width


class _Mean(Errors):
    """The stand-in is the loss itself, in a `unit` that makes it about a negative log-likelihood."""

    loss: limited.Limited
    unit = 1.0

    def first_figures(self) -> tuple[float, float]:
        return 0.7 * self.data.majority_error, 0

    def deviation(self, mean: float) -> float:
        return min(1.3 * mean, math.sqrt(max(mean * (self.loss.limit - mean), 0)))

    def losses(self, outputs: Tensor, targets: Tensor, power: float, ramp: Tensor | float) -> tuple[Tensor, Tensor]:
        real = self.loss.of(outputs, targets).float()
        return self.stand_in(outputs, targets, real, ramp), real.detach().clamp(max=self.loss.limit)

    def stand_in(self, outputs: Tensor, targets: Tensor, real: Tensor, ramp: Tensor | float) -> Tensor:
        return torch.lerp(objective.surrogate(outputs, targets, 0.01), real / self.unit, ramp)

    def bound(self, mean: float, bits: float) -> float:
        """As if the losses had two values, with that mean and the usual deviation."""
        c, limit, deviation = complexity_of_bits(bits, self.delta), self.loss.limit, self.deviation(mean)
        losses = np.array([mean - deviation, mean + deviation]).clip(max=limit)
        return limited.best_stake(losses, limit, self.n, c)[0]

    def price(self, mean: float, stand_in: float, dim: int) -> float:
        c = complexity_of_bits(2 * objective.expected_bits(dim), self.delta)
        return max(self.loss.limit - mean, self.deviation(mean) * math.sqrt(self.n / 2 / c)) / self.n / self.unit


class _Distance(_Mean):
    @property
    def unit(self) -> float:  # type: ignore[override]
        return (self.data.target or (0, 1))[1] / 2

    def deviation(self, mean: float) -> float:
        return 0.7 * super().deviation(mean)

    def stand_in(self, outputs: Tensor, targets: Tensor, real: Tensor, ramp: Tensor | float) -> Tensor:
        # Beyond the cap an example pulls only a little.
        return (real - 0.9 * ramp * (real - max(self.loss.limit, self.unit / 2)).relu()) / self.unit


class _Bits(_Mean):
    unit = 1 / math.log(2)

    def deviation(self, mean: float) -> float:
        return mean / 12

    def stand_in(self, outputs: Tensor, targets: Tensor, real: Tensor, ramp: Tensor | float) -> Tensor:
        return real / self.unit


_AIMS = {"tolerance": _BeyondTolerance, "mae": _Distance, "brier": _Mean, "log": _Mean, "bits-per-token": _Bits}


def aim_of(data: DatasetInfo, options: dict[str, int], n: int, delta: float) -> Errors:
    return _AIMS.get(str(data.options.get("loss")), Errors)(data, options, n, delta)
