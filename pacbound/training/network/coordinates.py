"""TRAINID: the coordinates that minimise the bound's smooth stand-in, before any quantization."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from pacbound.format.support.errors import DivergedError
from pacbound.settings import Settings
from pacbound.training.effort import EFFORTS, epochs_for
from pacbound.training.head.problem import HeadProblem
from pacbound.training.problem import Price, Problem
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import Checkpoints, digest
from pacbound.training.runtime.descent import Goal, Schedule, descend
from pacbound.training.runtime.optimizers import Optimizer, Preconditioned

# decay |z|^2 at the best bound, in nats for each coordinate.
_RATE = 0.65
# Added to the mean square of z, so that zero is not a trap.
_FLOOR = 0.5


@dataclass(frozen=True)
class Trained:
    z: Tensor
    # The weight of |z|^2 / 2 that the rate term comes to at z.
    decay: float
    key: str
    # A network's optimizer, which has measured the curvature.
    optimizer: dict[str, Any] = field(default_factory=dict)


def train_in_subspace(problem: Problem, settings: Settings, checkpoints: Checkpoints) -> Trained:
    if isinstance(problem, HeadProblem):
        return _train_head(problem, settings, checkpoints)
    schedule = Schedule(
        epochs_for(settings, len(problem.x)), learning_rate(problem, settings), settings.batch_size, settings.seed
    )
    key = digest(problem.key, rate_weight(settings), schedule)
    z = torch.zeros(problem.dim, device=problem.device, requires_grad=True)
    optimizer, ramp = Preconditioned(z, schedule.lr), torch.zeros((), device=problem.device)
    # At first the loss is cross-entropy and bits are free. Otherwise training could give up on a whole class, or
    # find that saying nothing is cheapest.
    goal = replace(
        network_goal(problem, z, optimizer, settings, ramp),
        before_step=lambda done: ramp.fill_(min(1, 0.02 + 2 * done)),
    )
    descend(goal, problem.batches, schedule, checkpoints, key, f"Training {problem.dim:,} coordinates")
    decay = _RATE * float(goal.state[0]) / (float(z.detach().square().mean()) + _FLOOR)
    return Trained(z.detach().cpu(), max(decay, 1e-9), key, optimizer.state_dict())


def network_goal(
    problem: Problem, z: Tensor, optimizer: Optimizer, settings: Settings, ramp: Tensor | float = 1
) -> Goal:
    price = Price(problem, rate_weight(settings))

    @torch.no_grad()
    def rate_gradient() -> Tensor:
        # An adaptive code's length grows as _RATE d/2 ln(|z|^2 / d + _FLOOR).
        return z * (price.value * ramp / (z.square().sum().div_(_RATE * problem.dim).add_(_FLOOR / _RATE)))

    return Goal(
        [z],
        lambda x, targets: problem.losses(z, x, targets, ramp),
        penalty_gradient=rate_gradient,
        after_epoch=price.update,
        state=[price.value],
        optimizer=optimizer,
    )


def learning_rate(problem: Problem, settings: Settings) -> float:
    """With few examples, a run has few steps in which to cover the same distance. But in a long run, the coordinates
    of a network with many weights for each would wander until their noise swamped the initial weights."""
    steps = epochs_for(settings, len(problem.x)) * len(problem.x) / settings.batch_size
    wandering = steps * problem.subspace.projector.size / problem.dim / 180_000
    return settings.lr or min(0.25, 0.12 * (50_000 / problem.n) ** 0.25) / min(max(wandering, 1), 16) ** 0.5


def rate_weight(settings: Settings) -> float:
    return 1.0 if settings.rate_weight is None else settings.rate_weight


def _train_head(problem: HeadProblem, settings: Settings, checkpoints: Checkpoints) -> Trained:
    # An iteration of L-BFGS is one pass over the data.
    iterations = EFFORTS[settings.effort].iterations if settings.epochs is None else settings.epochs
    key = digest(problem.key, rate_weight(settings), iterations)
    if not (saved := checkpoints.load(key)):
        z, decay = distributed.from_leader(lambda: problem.fit(rate_weight(settings), iterations))
        if not z.isfinite().all():
            raise DivergedError("Training diverged: its values are not finite. Look for huge values in the data.")
        checkpoints.save(key, saved := {"z": z, "decay": decay})
    return Trained(saved["z"], saved["decay"], key)
