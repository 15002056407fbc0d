"""Minibatch Adam with a learning rate that decays to zero, resumable after any epoch."""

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

_WARM_UP = 0.03


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float
    batch_size: int
    seed: int
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Goal:
    """What to minimise over `parameters`."""

    parameters: Sequence[Tensor]
    # From a batch: each example's loss, and whether it is an error.
    losses: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    # Added to the mean loss.
    penalty: Callable[[], Tensor] | None = None
    # Told each epoch's error and mean loss. It may change `state`, in place.
    after_epoch: Callable[[float, float], None] | None = None
    # Other tensors that a checkpoint must hold.
    state: Sequence[Tensor] = ()
    # Each parameter's learning rate as a multiple of the schedule's.
    pace: Sequence[float] | None = None


def descend(goal: Goal, batches: Batches, schedule: Schedule, checkpoints: Checkpoints, key: str, stage: str) -> None:
    """No step waits for the device: the running figures stay there, and are read once an epoch."""
    device, tensors = batches.device, [*goal.parameters, *goal.state]
    on_gpu, ranks = device.type == "cuda", distributed.size()
    pace = goal.pace or [1.0] * len(goal.parameters)
    rates = {multiple: torch.zeros((), device=device) for multiple in pace}
    groups = [[p for p, its in zip(goal.parameters, pace, strict=True) if its == multiple] for multiple in rates]
    optimizer = torch.optim.AdamW(
        [{"params": group} for group in groups],
        betas=(0.9, 0.99),
        weight_decay=schedule.weight_decay,
        fused=True,
        capturable=on_gpu,
    )
    totals = torch.zeros(2, device=device)

    first = 0
    if saved := checkpoints.load(key):
        first = saved["epochs"]
        optimizer.load_state_dict(saved["optimizer"])
        for tensor, value in zip(tensors, saved["tensors"], strict=True):
            tensor.detach().copy_(value)
    for group, rate in zip(optimizer.param_groups, rates.values(), strict=True):
        group.update(lr=rate, capturable=on_gpu)

    batch_size = min(schedule.batch_size, len(batches))

    def step(x: Tensor, targets: Tensor) -> None:
        optimizer.zero_grad()
        loss = goal.penalty() / ranks if goal.penalty else 0
        if len(x):
            losses, wrong = goal.losses(x, targets)
            totals.add_(torch.stack([wrong.sum(), losses.detach().sum()]))
            loss = loss + losses.sum() / batch_size
        gradients = (
            torch.autograd.grad(loss, goal.parameters, materialize_grads=True) if torch.is_tensor(loss) else None
        )
        for i, parameter in enumerate(goal.parameters):
            parameter.grad = (
                torch.empty_like(parameter).copy_(gradients[i]) if gradients else torch.zeros_like(parameter)
            )
            distributed.add_up(parameter.grad)
        optimizer.step()

    run = Captured(step) if on_gpu and ranks == 1 else step
    steps = math.ceil(len(batches) / batch_size)
    for epoch in range(first, schedule.epochs):
        torch.manual_seed(schedule.seed * 100_003 + epoch)
        for index, rows in enumerate(batches.split(torch.randperm(len(batches)), batch_size), epoch * steps):
            done = (index + 0.5) / (steps * schedule.epochs)
            for multiple, rate in rates.items():
                rate.fill_(multiple * schedule.lr * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
            run(*batches.take(*map(distributed.share, rows)))
            progress.report(stage, index + 1, steps * schedule.epochs)
        distributed.add_up(totals)
        error, loss = (totals / len(batches)).tolist()
        totals.zero_()
        if not (math.isfinite(loss) and all(tensor.isfinite().all() for tensor in tensors)):
            raise DivergedError(f"Training diverged in epoch {epoch + 1}: its values are not finite. Lower --lr.")
        if goal.after_epoch:
            goal.after_epoch(error, loss)
        state = {"epochs": epoch + 1, "optimizer": optimizer.state_dict(), "tensors": [t.detach() for t in tensors]}
        checkpoints.save(key, state)
