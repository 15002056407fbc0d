"""A subspace together with the examples that it is trained on."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from pacbound.format import evaluation
from pacbound.format.projectors.subspace import Subspace
from pacbound.training import objective
from pacbound.training.runtime.acceleration import Shortcuts
from pacbound.training.runtime.batches import Batches


class Problem:
    """`x` holds the stem's features. `n` is the number of certified examples, which a pilot run has only a part of.

    `key` names all of this for checkpoints.
    """

    power = 0.5

    def __init__(
        self,
        subspace: Subspace,
        x: Tensor,
        labels: np.ndarray,
        targets: Tensor,
        *,
        n: int,
        delta: float,
        device: torch.device,
        key: str,
    ) -> None:
        self.subspace, self.x, self.labels, self.targets = subspace.to(device), x, labels, targets
        self.n, self.delta, self.device, self.key = n, delta, device, key
        self.dim = subspace.header.dim

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.x, self.targets, self.device)

    @cached_property
    def shortcuts(self) -> Shortcuts:
        forward = partial(self.subspace, torch.zeros(self.dim, device=self.device))
        return Shortcuts.tried(self.subspace, forward, self.batches, bfloat16=self.subspace.projector.size >= 4096)

    def logits(self, z: Tensor, x: Tensor) -> Tensor:
        return self.shortcuts.run(partial(self.subspace, z), x)

    def errors(self, candidates: Sequence[Tensor]) -> list[float]:
        """The fraction of the examples that each vector of coordinates gets wrong."""
        bodies = (self.subspace.body_at(z.to(self.device)) for z in candidates)
        return [float(evaluation.predict(body, self.x, self.device).wrong(self.labels).mean()) for body in bodies]

    def losses(self, z: Tensor, x: Tensor, targets: Tensor, ramp: Tensor | float = 1) -> tuple[Tensor, Tensor]:
        """Each example's loss, and whether it is an error."""
        logits = self.logits(z, x)
        labels = targets.argmax(dim=1) if targets.is_floating_point() else targets
        return objective.surrogate(logits, targets, self.power * ramp), logits.argmax(1) != labels

    def price(self, error: float, loss: float) -> float:
        return objective.price_of_a_nat(error, loss, self.dim, self.n, self.delta)


class Price:
    """The loss that a nat of message is worth, kept on the device and brought up to date after each epoch."""

    def __init__(self, problem: Problem, weight: float) -> None:
        self._problem, self._weight = problem, weight
        self.value = torch.zeros((), device=problem.device)
        self.update(error=0.1, loss=0.2)

    def update(self, error: float, loss: float) -> None:
        self.value.fill_(self._weight * self._problem.price(error, loss))
