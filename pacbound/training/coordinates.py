"""TRAINID: the coordinates that minimise the bound's smooth stand-in, before any quantization."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pacbound.errors import DivergedError
from pacbound.settings import Settings
from pacbound.training import distributed, objective
from pacbound.training.checkpoints import Checkpoints, digest
from pacbound.training.descent import Goal, Schedule, descend
from pacbound.training.effort import EFFORTS, default_epochs
from pacbound.training.head import HeadProblem
from pacbound.training.problem import Problem

DEFAULT_LR = 0.05
# decay |z|^2 at the best bound, in nats for each coordinate.
_RATE = 0.3


@dataclass(frozen=True)
class Trained:
    z: Tensor
    # The weight of |z|^2 / 2 in the objective: the rate term.
    decay: float
    key: str


def train_in_subspace(problem: Problem, settings: Settings, checkpoints: Checkpoints) -> Trained:
    rate_weight = 1.0 if settings.rate_weight is None else settings.rate_weight
    if isinstance(problem, HeadProblem):
        # An iteration of L-BFGS is one pass over the data.
        iterations = EFFORTS[settings.effort].iterations if settings.epochs is None else settings.epochs
        key = digest(problem.key, rate_weight, iterations)
        if not (saved := checkpoints.load(key)):
            z, decay = distributed.from_leader(lambda: problem.fit(rate_weight, iterations))
            if not z.isfinite().all():
                raise DivergedError("Training diverged: its values are not finite. Look for huge values in the data.")
            checkpoints.save(key, saved := {"z": z, "decay": decay})
        return Trained(saved["z"], saved["decay"], key)

    epochs = default_epochs(settings, len(problem.x)) if settings.epochs is None else settings.epochs
    schedule = Schedule(epochs, settings.lr or DEFAULT_LR, settings.batch_size, settings.seed)
    key = digest(problem.key, rate_weight, schedule)
    z = torch.zeros(problem.dim, device=problem.device, requires_grad=True)
    price = torch.zeros((), device=problem.device)

    def decay() -> Tensor:
        # An adaptive code's length grows with the logarithm of |z|^2. The floor keeps zero from being a trap.
        return rate_weight * _RATE * price / (z.detach().square().mean() + 0.05)

    def reprice(error: float, loss: float) -> None:
        price.fill_(problem.price(error, loss))

    goal = Goal(
        [z],
        lambda x, targets: losses(problem, z, x, targets),
        penalty=lambda: decay() / 2 * z.square().sum(),
        after_epoch=reprice,
        state=[price],
    )
    descend(goal, problem.batches, schedule, checkpoints, key, f"Training {problem.dim:,} coordinates")
    return Trained(z.detach().cpu(), max(float(decay()), 1e-9), key)


def losses(problem: Problem, z: Tensor, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    logits = problem.logits(z, x)
    labels = targets.argmax(dim=1) if targets.is_floating_point() else targets
    return objective.surrogate(logits, targets, problem.power), logits.argmax(dim=1) != labels
