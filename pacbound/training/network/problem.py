"""Any network but a linear head with an aligned projector. It is trained by minibatches."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacbound.format.evaluation import as_input
from pacbound.format.messages.codebooks import Quantized
from pacbound.format.messages.tree import Path
from pacbound.training.effort import epochs_of
from pacbound.training.network.goal import decay_at, network_goal
from pacbound.training.network.progressive import Rounding, round_progressively
from pacbound.training.options import TrainingOptions
from pacbound.training.problem import Problem, Rounded, Trained, stiffness, training_sample
from pacbound.training.runtime.acceleration import Shortcuts
from pacbound.training.runtime.checkpoints import digest
from pacbound.training.runtime.descent import Schedule, descend
from pacbound.training.runtime.optimizers import Preconditioned
from pacbound.training.runtime.thinning import is_worth_thinning

# While a network is being rounded, as a share of its learning rate in training.
_ROUNDING_PACE = 0.6
# Up to this rate of errors, the usual d and step need no correction.
EASY = 0.04
_SCREENED = 2048


class NetworkProblem(Problem):
    power, rounds_quickly = 0.5, False

    @cached_property
    def shortcuts(self) -> Shortcuts:
        forward = partial(self.subspace, torch.zeros(self.dim, device=self.device))
        return Shortcuts.tried(self.subspace, forward, self.batches, bfloat16=self.subspace.moved >= 4096)

    @cached_property
    def is_worth_thinning(self) -> bool:
        forward = partial(self.logits, torch.zeros(self.dim, device=self.device))
        x = as_input(self.batches.x[:2], self.device)
        return bool(self.aim.data.classes) and is_worth_thinning(self.subspace.body, forward, x)

    def logits(self, z: Tensor, x: Tensor) -> Tensor:
        return self.shortcuts.run(partial(self.subspace, z), x)

    @cached_property
    def compared(self) -> np.ndarray:
        """The rows on which candidates are compared."""
        return np.arange(len(self.x))

    def errors(self, candidates: Sequence[Tensor]) -> list[float]:
        """Each is remembered, since a pass takes most of a thinned epoch's time."""
        names = [z.numpy(force=True).tobytes() for z in candidates]
        for name, z in zip(names, candidates, strict=True):
            if name not in self._errors:
                self._errors[name] = self._mean_loss(z, self.compared)
        return [self._errors[name] for name in names]

    @cached_property
    def _errors(self) -> dict[bytes, float]:
        return {}

    def _mean_loss(self, z: Tensor, rows: np.ndarray) -> float:
        # Indexing would copy all the examples.
        part: Any = slice(None) if len(rows) == len(self.x) else rows
        body = self.subspace.body_at(z.to(self.device))
        return float(self.aim.loss.each(body, self.x[part], self.labels[part], self.device)[0].mean())

    def best(self, candidates: Sequence[Quantized | Path]) -> Rounded:
        """Those that a sample shows to be far behind are not run on the rest."""
        if len(candidates) > 1 and len(self.compared) >= 4 * _SCREENED:
            rows = self.compared[training_sample(len(self.compared), _SCREENED)]
            errors = [self._mean_loss(torch.from_numpy(each.coordinates), rows) for each in candidates]
            scores = self.scores(candidates, errors)
            candidates = [each for each, score in zip(candidates, scores, strict=True) if score <= 1.2 * min(scores)]
        return super().best(candidates)

    def minibatch_epochs(self, options: TrainingOptions) -> int:
        """A small head settles long before the budget is spent."""
        epochs = super().minibatch_epochs(options)
        if options.epochs is None and hasattr(self.subspace.body, "is_linear_head"):
            return min(epochs, epochs_of(max(1000, 16 * self.dim), len(self.x), options.batch_size))
        return epochs

    def train(self, options: TrainingOptions) -> Trained:
        schedule = Schedule(self.minibatch_epochs(options), self._lr(options), options.batch_size, self.header.seed)
        z, key = torch.zeros(self.dim, device=self.device, requires_grad=True), digest(self.key, options)
        optimizer, ramp = Preconditioned(z, schedule.lr), torch.zeros((), device=self.device)
        # At first the loss is cross-entropy and bits are free. Otherwise training could give up on a whole class, or
        # find that saying nothing is cheapest.
        goal = network_goal(self, z, optimizer, options, ramp)
        goal = replace(goal, before_step=lambda done: ramp.fill_(min(1, 0.02 + 2 * done)))
        curve = descend(goal, self.batches, schedule, self.checkpoints, key, f"Training {self.dim:,} coordinates")
        report = {"epochs": schedule.epochs, "lr": float(f"{schedule.lr:.3g}"), "curve": [round(e, 5) for e in curve]}
        return Trained(z.detach().cpu(), decay_at(z.detach(), goal), options, key, report, optimizer.state_dict())

    def lattice_step(self, trained: Trained) -> float:
        """A network is trained again as it is rounded, so it minds less than a head. The constants are measured."""
        rounding = Rounding(self, trained)
        # The curvature is underestimated the more, the more examples are wrong.
        error = trained.report["curve"][-1] if trained.report["curve"] and self.aim.data.classes else 0
        return 2.9 / stiffness(rounding.metric(rounding.scale)) ** 0.3 / max(min(error, 0.3) / EASY, 1) ** 0.17

    def round_to_lattice(self, trained: Trained, step: float, epochs: int | None, key: str) -> list[Quantized]:
        schedule = self.quantizing_schedule(trained, epochs, 1.0, _ROUNDING_PACE * self._lr(trained.options))
        return [round_progressively(self, trained, step, schedule, key)]

    def _lr(self, options: TrainingOptions) -> float:
        """With few examples, a run has few steps in which to cover the same distance. But in a long run, coordinates
        that each move many weights would wander until their noise swamped the initial weights."""
        steps = self.minibatch_epochs(options) * len(self.batches) / options.batch_size
        wandering = steps * self.subspace.moved / self.dim / 180_000
        return options.lr or min(0.25, 0.12 * (50_000 / self.n) ** 0.25) / min(max(wandering, 1), 16) ** 0.5
