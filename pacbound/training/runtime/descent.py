"""Minibatch training, resumable from the end of an epoch."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pacbound.format.support import progress
from pacbound.training.runtime import distributed, turns
from pacbound.training.runtime.batches import Batches
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.training.runtime.divergence import DivergedError
from pacbound.training.runtime.optimizers import Adam, Optimizer
from pacbound.training.runtime.replay import Replayed, own_stream
from pacbound.training.runtime.thinning import Losses, Thinning

# An epoch on a GPU can take less time than writing its checkpoint does.
SECONDS_BETWEEN_CHECKPOINTS = 5.0
_STEPS_IN_A_TURN = 32


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float
    batch_size: int
    seed: int
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Goal:
    """What to minimise over `parameters`, and how. The default is Adam at the schedule's learning rate."""

    parameters: Sequence[Tensor]
    # From a batch: each example's loss, and whether it is an error.
    losses: Losses
    # The gradient, in the first parameter, of a penalty that is added to the mean loss.
    penalty_gradient: Callable[[], Tensor] | None = None
    # Told the fraction of the steps that are done, and each epoch's error and mean loss. They may change `state`.
    before_step: Callable[[float], object] | None = None
    after_epoch: Callable[[float, float], None] | None = None
    # Other tensors that a checkpoint must hold.
    state: Sequence[Tensor] = ()
    optimizer: Optimizer | None = None
    # A quicker estimate of `losses`, which then takes their place.
    thinning: Thinning | None = None


def descend(
    goal: Goal, batches: Batches, schedule: Schedule, checkpoints: Checkpoints, key: str, stage: str
) -> list[float]:
    """Gives each epoch's error. No step waits for the device: the running figures are read once an epoch."""
    with turns.alone(key), own_stream(batches.device):
        training, first, saved_at = _Training(goal, batches, schedule), 0, time.monotonic()
        if saved := checkpoints.load(key):
            first = saved["epochs"]
            training.load_state_dict(saved)
        # A captured step cannot wait for other ranks.
        step = Replayed(training.step) if distributed.size() == 1 else training.step
        for epoch in range(first, schedule.epochs):
            training.run_epoch(epoch, step, stage)
            # Taking the state settles the optimizer, so it is taken whether or not the clock says to save it.
            state = training.state_dict() | {"epochs": epoch + 1}
            if epoch + 1 == schedule.epochs or time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                checkpoints.save(key, state)
                saved_at = time.monotonic()
    return training.curve


class _Training:
    def __init__(self, goal: Goal, batches: Batches, schedule: Schedule) -> None:
        self.goal, self.batches, self.schedule = goal, batches, schedule
        self.tensors = [tensor.detach() for tensor in (*goal.parameters, *goal.state)]
        self.optimizer = goal.optimizer or Adam([(goal.parameters, schedule.lr)], schedule.weight_decay)
        self.curve: list[float] = []
        self.size = min(schedule.batch_size, len(batches))
        # The errors and the losses so far in this epoch, for each place in a batch.
        self.totals = torch.zeros(2, self.size, device=batches.device)
        self.shares = torch.full((self.size,), 1 / self.size, device=batches.device)

    def step(self, rows: Tensor, *streamed: Tensor) -> None:
        goal, count = self.goal, len(rows)
        if count:
            batch = self.batches.take(rows, *streamed)
            losses, wrong = goal.thinning(*batch, rows) if goal.thinning else goal.losses(*batch)
            self.totals[0, :count].add_(wrong)
            self.totals[1, :count].add_(losses.detach())
            gradients = list(torch.autograd.grad(losses, goal.parameters, self.shares[:count], materialize_grads=True))
        else:
            # One rank's share of a small last batch can be empty.
            gradients = [torch.zeros_like(parameter) for parameter in goal.parameters]
        if distributed.size() > 1:
            gradients = [gradient.contiguous() for gradient in gradients]
            for gradient in gradients:
                distributed.add_up(gradient)
        if goal.penalty_gradient:
            gradients[0] = gradients[0] + goal.penalty_gradient()
        self.optimizer.step(gradients)

    def run_epoch(self, epoch: int, step: Callable[..., None], stage: str) -> None:
        goal, batches, per_epoch = self.goal, self.batches, math.ceil(len(self.batches) / self.size)
        steps = per_epoch * self.schedule.epochs
        torch.manual_seed(self.schedule.seed * 100_003 + epoch)
        if goal.thinning:
            goal.thinning.begin_epoch()
        for index, batch in enumerate(batches.split(torch.randperm(len(batches)), self.size), epoch * per_epoch):
            self.optimizer.prepare(index, steps, goal.thinning.pace if goal.thinning else 1)
            if goal.before_step:
                goal.before_step(index / steps)
            step(*batch)
            progress.report(stage, index + 1, steps)
            if (index + 1) % _STEPS_IN_A_TURN == 0 or (index + 1) % per_epoch == 0:
                turns.give_way(batches.device)
        distributed.add_up(self.totals)
        finite = torch.stack([tensor.isfinite().all() for tensor in (self.totals, *self.tensors)]).all()
        error, loss, sound = torch.cat([self.totals.sum(dim=1) / len(batches), finite[None]]).tolist()
        self.totals.zero_()
        if not sound:
            raise DivergedError(f"Training diverged in epoch {epoch + 1}: its values are not finite. Lower --lr.")
        self.curve.append(error)
        if goal.after_epoch:
            goal.after_epoch(error, loss)

    def state_dict(self) -> dict[str, Any]:
        sizes = {"sizes": self.goal.thinning.sizes} if self.goal.thinning else {}
        return {"optimizer": self.optimizer.state_dict(), "tensors": self.tensors, "curve": self.curve} | sizes

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self.curve = state["curve"]
        for tensor, value in zip(self.tensors, state["tensors"], strict=True):
            tensor.copy_(value)
        # A run may have begun on a GPU, where nothing is thinned.
        if self.goal.thinning and "sizes" in state:
            self.goal.thinning.sizes.copy_(state["sizes"])
