"""A codebook of L values, trained together with the coordinates under straight-through gradients."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pacbound.format.layers import codes
from pacbound.format.messages.codebooks import Codebook, Quantized
from pacbound.training.problem import Price
from pacbound.training.quantizers.base import Quantizer
from pacbound.training.runtime import distributed
from pacbound.training.runtime.descent import Schedule, descend
from pacbound.training.runtime.optimizers import Adam

_FLOAT16_MAX = float(np.finfo(np.float16).max)
# A level moves many coordinates at once, so it takes smaller steps.
_CODEBOOK_PACE = 0.05
# The peak learning rate under straight-through gradients, in deviations of a coordinate.
_LR = 0.015
DEFAULT_LEVELS = 7


class LearnedCodebook(Quantizer):
    searched = "levels"

    @abstractmethod
    def first_levels(self, z: Tensor, levels: int) -> Tensor: ...

    def first_points(self) -> list[Tensor]:
        """Coordinates to start from. The one that quantizes best is trained."""
        return [self.trained.z]

    def is_finished(self, start: Quantized) -> bool:
        """Whether training could add little to this start."""
        return False

    def quantize(self) -> Quantized:
        problem, points = self.problem, self.first_points()
        z, levels = distributed.from_leader(lambda: self._best_start(points))
        start, lr = as_sent(z, levels), _LR * max(float(z.square().mean().sqrt()), 1e-3)
        schedule = problem.quantizing_schedule(self.trained, self.options.quant_epochs, 0.5, lr)
        if not schedule.epochs or self.is_finished(start):
            return start
        # A short run needs longer steps to move a coordinate to another level at all.
        steps = schedule.epochs * len(problem.x) / schedule.batch_size
        schedule = replace(schedule, lr=lr * min(max(math.sqrt(1000 / steps), 1), 8))
        return problem.best([start, self._train(z, levels, schedule)])

    def _best_start(self, points: list[Tensor]) -> tuple[Tensor, Tensor]:
        starts = [(z, self.first_levels(z, self.options.levels or DEFAULT_LEVELS)) for z in points]
        sent = [as_sent(*start) for start in starts]
        best = self.problem.best(sent)
        return next(start for start, each in zip(starts, sent, strict=True) if each is best)

    def _train(self, z: Tensor, codebook: Tensor, schedule: Schedule) -> Quantized:
        problem, stage = self.problem, f"Quantizing to {len(codebook)} levels"
        z, codebook = (tensor.to(problem.device, copy=True).requires_grad_() for tensor in (z, codebook))
        price = Price(problem, self.trained.options.price_of_bits)
        goal = problem.goal(
            lambda: quantize(z, codebook),
            price,
            self.trained,
            parameters=[z, codebook],
            penalty_gradient=lambda: torch.autograd.grad(smooth_length(z, codebook), z, price.value)[0],
            optimizer=Adam([([z], schedule.lr), ([codebook], schedule.lr * _CODEBOOK_PACE)]),
        )
        descend(goal, problem.batches, schedule, problem.checkpoints, self.unfinished, stage)
        return as_sent(z, codebook)


def quantize(z: Tensor, codebook: Tensor) -> Tensor:
    """Each coordinate's nearest level. d w_i / d z_j is 1 where i = j, and d w_i / d c_k is 1 where i is at level k."""
    symbols = codes.nearest(z[:, None], codebook[:, None])
    # As a product, the levels' gradients are summed in a fixed order on any device.
    chosen = (symbols[:, None] == torch.arange(len(codebook), device=z.device)) * codebook
    return codes.straight_through(z, chosen.sum(dim=1))


def smooth_length(z: Tensor, codebook: Tensor) -> Tensor:
    """d H(p) in nats, with each coordinate shared between nearby levels so that it has a gradient."""
    levels = codebook.detach()
    spacing = ((levels.max() - levels.min()) / max(1, len(levels) - 1)).clamp(min=1e-12)
    counts = (-4 * codes.squared_distances(z[:, None], levels[:, None]) / spacing**2).softmax(dim=1).sum(dim=0)
    return -(counts * (counts / len(z) + 1e-6).log()).sum()


def as_sent(z: Tensor, codebook: Tensor) -> Quantized:
    """As it will be sent: float16 values, and no level that is empty or repeated."""
    z, codebook = z.detach().cpu(), codebook.detach().cpu()
    sent = codebook.clamp(-_FLOAT16_MAX, _FLOAT16_MAX).half().numpy() + np.float16(0)
    values, symbols = np.unique(sent[codes.nearest(z[:, None], codebook[:, None]).numpy()], return_inverse=True)
    return Quantized(Codebook(values), symbols)
