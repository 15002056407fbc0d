"""A subspace together with the examples that it is trained on."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from pacbound.format.messages.codebooks import Quantized
from pacbound.format.messages.tree import Path
from pacbound.format.seeds import Stream
from pacbound.training.aims import aim_of
from pacbound.training.effort import epochs_for
from pacbound.training.encoding import encode
from pacbound.training.options import TrainingOptions
from pacbound.training.runtime.batches import Batches
from pacbound.training.runtime.descent import Goal, Schedule
from pacbound.training.runtime.thinning import Thinning
from pacbound.training.subspace import TrainableSubspace

if TYPE_CHECKING:
    from pacbound.training.experiment import Experiment


@dataclass(frozen=True)
class Trained:
    """Coordinates that minimise the bound's smooth stand-in, before any quantization."""

    z: Tensor
    # The weight of |z|^2 / 2 that the rate term comes to at z.
    decay: float
    options: TrainingOptions
    key: str
    # For the certificate: the epochs and the rate that were used, and the error as training went on.
    report: dict[str, Any]
    # A network's optimizer, which has measured the curvature.
    optimizer: dict[str, Any] = field(default_factory=dict)
    # Each example's latest gradient, if training was thinned.
    sizes: Tensor | None = None


class Problem(ABC):
    """`x` holds the stem's features, and `key` names the problem for checkpoints."""

    # Of the loss that stands in for the error.
    power: float
    # Whether rounding to a lattice takes only a moment.
    rounds_quickly: bool

    def __init__(self, experiment: "Experiment", subspace: TrainableSubspace, key: str) -> None:
        self.device, self.checkpoints, self.key = experiment.features.device, experiment.checkpoints, key
        self.subspace, self.header, self.dim = subspace.to(self.device), subspace.header, subspace.header.dim
        # A pilot run has only a part of the n certified examples.
        self.n, self.delta, self.opening = len(experiment.task.train), experiment.delta, experiment.opening
        self.pretrained = experiment.prior.setting != "scratch"
        self.aim = aim_of(experiment.task.info, self.header.options, self.n, self.delta)
        self.x = experiment.features.of(subspace.network.stem, experiment.examples.x)
        self.labels = experiment.examples.y
        self.targets = torch.tensor(self.labels) if experiment.soft_targets is None else experiment.soft_targets
        self._errors: dict[tuple[bytes, float], float] = {}

    @abstractmethod
    def logits(self, z: Tensor, x: Tensor) -> Tensor: ...

    @abstractmethod
    def mean_losses(self, candidates: Sequence[Tensor], share: float) -> list[float]:
        """Of each vector of coordinates, on at least that share of the examples."""

    def errors(self, candidates: Sequence[Tensor], share: float = 1) -> list[float]:
        """Mean losses, which are remembered since a pass takes most of a thinned epoch's time."""
        keys = [(hashlib.sha256(z.numpy(force=True).tobytes()).digest(), share) for z in candidates]
        if new := {key: z for key, z in zip(keys, candidates, strict=True) if key not in self._errors}:
            self._errors.update(zip(new, self.mean_losses(list(new.values()), share), strict=True))
        return [self._errors[key] for key in keys]

    @abstractmethod
    def train(self, options: TrainingOptions) -> Trained:
        """TRAINID of Algorithm 9."""

    @abstractmethod
    def lattice_step(self, trained: Trained) -> float:
        """Rounding adds about step^2 R_ii^2 / 24 to the objective for each coordinate, with R the metric's factor,
        and saves ln(step). So the best step falls as R_ii grows."""

    @abstractmethod
    def round_to_lattice(self, trained: Trained, step: float, epochs: int | None, key: str) -> list[Quantized]:
        """Candidates for the message."""

    def restored(self, quantized: Quantized, trained: Trained, step: float) -> Tensor:
        """A lattice's point, at the scale that training had."""
        return torch.from_numpy(quantized.coordinates)

    def minibatch_epochs(self, options: TrainingOptions) -> int:
        return epochs_for(options, len(self.x))

    def quantizing_schedule(self, trained: Trained, epochs: int | None, share: float, lr: float) -> Schedule:
        """By default, quantizing gets a share of the epochs that training had."""
        epochs = math.ceil(share * self.minibatch_epochs(trained.options)) if epochs is None else epochs
        return Schedule(epochs, lr, trained.options.batch_size, self.header.seed + 1)

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.x, self.targets, self.device)

    def goal(
        self, z: Callable[[], Tensor], price: "Price", after: Trained | None, ramp: Tensor | float = 1, **rest: Any
    ) -> Goal:
        """The loss at the coordinates that `z` gives in each step. `after` is the training that this one follows."""
        losses, thinning = partial(self.aim.losses, power=self.power, ramp=ramp), None
        if self.is_worth_thinning:
            sizes = after.sizes.clone() if after and after.sizes is not None else torch.full((len(self.x),), -1.0)
            thinning = Thinning(lambda x: self.logits(z(), x), losses, sizes)
        return Goal(
            losses=lambda x, targets: losses(self.logits(z(), x), targets),
            thinning=thinning,
            after_epoch=price.update,
            state=[price.value],
            **rest,
        )

    @cached_property
    def is_worth_thinning(self) -> bool:
        return False

    def price(self, error: float, loss: float) -> float:
        return self.aim.price(error, loss, self.dim)

    def encode(self, quantized: Quantized | Path) -> str:
        return encode(self.opening, self.header, quantized)

    def scores(self, candidates: Sequence[Quantized | Path], share: float = 1) -> list[float]:
        """The bounds as training estimates them."""
        errors = self.errors([torch.from_numpy(each.coordinates) for each in candidates], share)
        return [self.aim.bound(error, len(self.encode(each))) for each, error in zip(candidates, errors, strict=True)]

    def score(self, candidate: Quantized | Path) -> float:
        return self.scores([candidate])[0]

    def best[T: Quantized | Path](self, candidates: Sequence[T]) -> T:
        return candidates[int(np.argmin(self.scores(candidates))) if len(candidates) > 1 else 0]


def stiffness(factors: Iterable[Tensor]) -> float:
    """The mean of R_ii^2."""
    return float(torch.cat([factor.diagonal() for factor in factors]).square().mean())


class Price:
    """The loss that a nat of message is worth, kept on the device and brought up to date after each epoch."""

    def __init__(self, problem: Problem, weight: float) -> None:
        self._problem, self._weight = problem, weight
        self.value = torch.zeros((), device=problem.device)
        self.update(*problem.aim.first_figures())

    def update(self, error: float, loss: float) -> None:
        self.value.fill_(self._weight * self._problem.price(error, loss))


def training_sample(count: int, size: int) -> np.ndarray:
    return Stream(0, "training sample").sample(count, size)
