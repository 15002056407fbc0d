"""Minibatch training, resumable after any epoch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pacbound import progress
from pacbound.errors import DivergedError
from pacbound.training import distributed
from pacbound.training.acceleration import Captured
from pacbound.training.batches import Batches
from pacbound.training.checkpoints import Checkpoints
from pacbound.training.optimizers import Adam, Optimizer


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
    losses: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    # Added to the mean loss.
    penalty: Callable[[], Tensor] | None = None
    # Told the fraction of the steps that are done, and each epoch's error and mean loss. They may change `state`.
    before_step: Callable[[float], object] | None = None
    after_epoch: Callable[[float, float], None] | None = None
    # Other tensors that a checkpoint must hold.
    state: Sequence[Tensor] = ()
    optimizer: Optimizer | None = None


def descend(goal: Goal, batches: Batches, schedule: Schedule, checkpoints: Checkpoints, key: str, stage: str) -> None:
    """No step waits for the device: the running figures stay there, and are read once an epoch."""
    tensors, ranks = [*goal.parameters, *goal.state], distributed.size()
    optimizer = goal.optimizer or Adam([(goal.parameters, schedule.lr)], schedule.weight_decay)
    totals, batch_size = torch.zeros(2, device=batches.device), min(schedule.batch_size, len(batches))

    first = 0
    if saved := checkpoints.load(key):
        first = saved["epochs"]
        optimizer.load_state_dict(saved["optimizer"])
        for tensor, value in zip(tensors, saved["tensors"], strict=True):
            tensor.detach().copy_(value)

    def step(x: Tensor, targets: Tensor) -> None:
        terms = [goal.penalty() / ranks] if goal.penalty else []
        # One rank's share of a small last batch can be empty.
        if len(x):
            losses, wrong = goal.losses(x, targets)
            totals.add_(torch.stack([wrong.sum(), losses.detach().sum()]))
            terms.append(losses.sum() / batch_size)
        gradients = (
            torch.autograd.grad(terms, goal.parameters, materialize_grads=True)
            if terms
            else [torch.zeros_like(parameter) for parameter in goal.parameters]
        )
        if ranks > 1:
            gradients = [gradient.contiguous() for gradient in gradients]
            for gradient in gradients:
                distributed.add_up(gradient)
        optimizer.step(gradients)

    run = Captured(step) if batches.device.type == "cuda" and ranks == 1 else step
    per_epoch = math.ceil(len(batches) / batch_size)
    steps = per_epoch * schedule.epochs
    for epoch in range(first, schedule.epochs):
        torch.manual_seed(schedule.seed * 100_003 + epoch)
        for index, rows in enumerate(batches.split(torch.randperm(len(batches)), batch_size), epoch * per_epoch):
            optimizer.prepare(index, steps)
            if goal.before_step:
                goal.before_step(index / steps)
            run(*batches.take(*map(distributed.share, rows)))
            progress.report(stage, index + 1, steps)
        distributed.add_up(totals)
        error, loss = (totals / len(batches)).tolist()
        totals.zero_()
        if not (math.isfinite(loss) and all(tensor.isfinite().all() for tensor in tensors)):
            raise DivergedError(f"Training diverged in epoch {epoch + 1}: its values are not finite. Lower --lr.")
        if goal.after_epoch:
            goal.after_epoch(error, loss)
        state = {"epochs": epoch + 1, "optimizer": optimizer.state_dict(), "tensors": [t.detach() for t in tensors]}
        checkpoints.save(key, state)
