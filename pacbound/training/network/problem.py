"""Any network but a linear head with an aligned projector. It is trained by minibatches."""

import itertools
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
from pacbound.training.problem import Problem, Trained, stiffness, training_sample
from pacbound.training.runtime.acceleration import Shortcuts
from pacbound.training.runtime.checkpoints import digest
from pacbound.training.runtime.descent import Schedule, descend
from pacbound.training.runtime.optimizers import Preconditioned
from pacbound.training.runtime.thinning import is_worth_thinning

# While a network is being rounded, as a share of its learning rate in training.
_ROUNDING_PACE = 0.6
# Up to this rate of errors, the usual d and step need no correction.
EASY = 0.04
# On so many examples, a bound of a few per cent is known to about 7% of itself, and a fifth is three times that.
_LEAST_SAMPLE, _FAR_BEHIND = 2048, 1.2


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

    def mean_losses(self, candidates: Sequence[Tensor], share: float) -> list[float]:
        rows = self.compared
        if (size := max(_LEAST_SAMPLE, round(share * len(rows)))) < len(rows):
            rows = rows[training_sample(len(rows), size)]
        # Indexing would copy all the examples.
        part: Any = slice(None) if len(rows) == len(self.x) else rows
        x, labels = self.x[part], self.labels[part]
        bodies = (self.subspace.body_at(z.to(self.device)) for z in candidates)
        return [float(self.aim.loss.each(body, x, labels, self.device)[0].mean()) for body in bodies]

    def best[T: Quantized | Path](self, candidates: Sequence[T]) -> T:
        """Those that the least sample shows to be far behind are not run on the rest, if the rest is much more."""
        if len(candidates) > 1 and len(self.compared) >= 4 * _LEAST_SAMPLE:
            scores = self.scores(candidates, share=0)
            candidates = list(itertools.compress(candidates, (score <= _FAR_BEHIND * min(scores) for score in scores)))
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
        goal = network_goal(self, z, optimizer, options, None, ramp)
        goal = replace(goal, before_step=lambda done: ramp.fill_(min(1, 0.02 + 2 * done)))
        curve = descend(goal, self.batches, schedule, self.checkpoints, key, f"Training {self.dim:,} coordinates")
        report = {"epochs": schedule.epochs, "lr": float(f"{schedule.lr:.3g}"), "curve": [round(e, 5) for e in curve]}
        decay, sizes = decay_at(z.detach(), goal), goal.thinning.sizes if goal.thinning else None
        return Trained(z.detach().cpu(), decay, options, key, report, optimizer.state_dict(), sizes)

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
