"""Lattice rounding for a network, which is far from quadratic at the size of a step.

The coordinates are rounded a part at a time, last first. After each part, those still free are moved to cancel
its error as the curvature predicts, and then trained to cancel the rest.
"""

import math

import torch

from pacbound.format.messages.codebooks import Quantized
from pacbound.training import beam
from pacbound.training.network.goal import network_goal
from pacbound.training.problem import Problem, Trained
from pacbound.training.runtime.descent import Schedule, descend
from pacbound.training.runtime.optimizers import Preconditioned

_ROUNDS = 20
_WIDTH = 64


class Rounding(Preconditioned):
    """Takes over from the optimizer that trained the coordinates."""

    def __init__(self, problem: Problem, trained: Trained, lr: float = 0) -> None:
        super().__init__(trained.z.to(problem.device, copy=True).requires_grad_(), lr)
        self.load_state_dict(trained.optimizer)
        # The curvature is about the covariance of a batch's gradient, times the batch's size.
        self.scale = min(trained.options.batch_size, len(problem.x)) / trained.decay
        self.size = 1.0

    def prepare(self, index: int, steps: int, pace: float = 1) -> None:
        # The last round needs no training after it, so the steps are shared among the others.
        rounds, into_round = divmod(index * (_ROUNDS - 1) / steps, 1)
        self.round_to(math.ceil(self.width * (1 - (rounds + 1) / _ROUNDS)))
        self.advance(pace * self.lr * (1 - 0.9 * into_round))

    def round_to(self, free: int) -> None:
        """Round until only `free` places of each block are left."""
        if free >= self.free:
            return
        self.absorb()
        blocks, factors, part = self.in_blocks(self.z.detach()).clone(), self.metric(self.scale), slice(free, self.free)
        rounded = self.size * beam.closest_points(blocks[:, part] / self.size, factors[:, part, part], _WIDTH)[:, 0]
        pushed = factors[:, :free, part] @ (rounded - blocks[:, part])[:, :, None]
        blocks[:, :free] -= torch.linalg.solve_triangular(factors[:, :free, :free], pushed, upper=True)[:, :, 0]
        blocks[:, part] = rounded
        self.z.detach().copy_(self.from_blocks(blocks))
        self.free, self.stale = free, True


def round_progressively(problem: Problem, trained: Trained, step: float, schedule: Schedule, key: str) -> Quantized:
    rounding = Rounding(problem, trained, schedule.lr)
    exponent, rounding.size = beam.step_size(trained.z, step)
    goal = network_goal(problem, rounding.z, rounding, trained.options, trained)
    descend(goal, problem.batches, schedule, problem.checkpoints, key, "Rounding")
    rounding.round_to(0)
    return beam.on_grid((rounding.z.detach().cpu() / rounding.size).round().numpy(), exponent)
