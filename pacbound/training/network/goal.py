"""What a network's coordinates minimise: the loss, and the price of their code."""

import torch
from torch import Tensor

from pacbound.training.options import TrainingOptions
from pacbound.training.problem import Price, Problem, Trained
from pacbound.training.runtime.descent import Goal
from pacbound.training.runtime.optimizers import Optimizer

# decay |z|^2 at the best bound, in nats for each coordinate.
_RATE = 0.65
# Added to the mean square of z, so that zero is not a trap.
_FLOOR = 0.5


def network_goal(
    problem: Problem,
    z: Tensor,
    optimizer: Optimizer,
    options: TrainingOptions,
    after: Trained | None,
    ramp: Tensor | float = 1,
) -> Goal:
    price = Price(problem, options.price_of_bits)

    @torch.no_grad()
    def rate_gradient() -> Tensor:
        # An adaptive code's length grows as _RATE d/2 ln(|z|^2 / d + _FLOOR).
        return z * (price.value * ramp / (z.square().sum().div_(_RATE * problem.dim).add_(_FLOOR / _RATE)))

    return problem.goal(
        lambda: z, price, after, ramp, parameters=[z], penalty_gradient=rate_gradient, optimizer=optimizer
    )


def decay_at(z: Tensor, goal: Goal) -> float:
    """The weight of |z|^2 / 2 that the rate term comes to."""
    return max(_RATE * float(goal.state[0]) / (float(z.square().mean()) + _FLOOR), 1e-9)
