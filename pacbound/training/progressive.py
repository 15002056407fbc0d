"""Lattice rounding for a network, which is far from quadratic at the size of a step.

The coordinates are rounded a part at a time, last first. After each part, those still free are moved to cancel
its error as the curvature predicts, and then trained to cancel the rest.
"""

import math

import torch
from torch import Tensor

from pacbound.core.message import Quantized
from pacbound.settings import Settings
from pacbound.training import lattice
from pacbound.training.checkpoints import Checkpoints
from pacbound.training.coordinates import Trained, network_goal
from pacbound.training.descent import Schedule, descend
from pacbound.training.optimizers import Preconditioned
from pacbound.training.problem import Problem

_ROUNDS = 20
_WIDTH = 64
_DAMPING = 0.03


class _Rounding(Preconditioned):
    def __init__(self, z: Tensor, lr: float, step: float) -> None:
        super().__init__(z, lr)
        self._step = step

    def prepare(self, index: int, steps: int) -> None:
        # The last round needs no training after it, so the steps are shared among the others.
        rounds, into_round = divmod(index * (_ROUNDS - 1) / steps, 1)
        if self.round_to(math.ceil(self.width * (1 - (rounds + 1) / _ROUNDS))):
            self.invert()
        self.advance(self.lr * (1 - 0.9 * into_round))

    def round_to(self, free: int) -> bool:
        """Round until only `free` places of each block are left. Return whether there was any to round."""
        if free >= self.free:
            return False
        self.absorb()
        blocks, part = self.in_blocks(self.z.detach()).cpu().clone(), slice(free, self.free)
        for z, factor in zip(blocks, self.metric(_DAMPING).cpu(), strict=True):
            points = lattice.closest_points(z[part] / self._step, factor[part, part], _WIDTH)
            rounded = torch.from_numpy(points[0]) * self._step
            pushed = factor[:free, part] @ (rounded - z[part])
            z[:free] -= torch.linalg.solve_triangular(factor[:free, :free], pushed[:, None], upper=True)[:, 0]
            z[part] = rounded
        self.z.detach().copy_(self.from_blocks(blocks))
        self.free = free
        return True


def round_progressively(
    problem: Problem,
    trained: Trained,
    step: float,
    schedule: Schedule,
    settings: Settings,
    saved: Checkpoints,
    key: str,
) -> Quantized:
    exponent, size = lattice.step_size(trained.z, step)
    z = trained.z.to(problem.device, copy=True).requires_grad_()
    rounding = _Rounding(z, schedule.lr, size)
    rounding.load_state_dict(trained.state)
    descend(network_goal(problem, z, rounding, settings), problem.batches, schedule, saved, key, "Rounding")
    rounding.round_to(0)
    return lattice.on_grid((z.detach().cpu() / size).round().numpy(), exponent)
