"""A codebook of L values, trained together with the coordinates under straight-through gradients."""

import numpy as np
import torch
from torch import Tensor

from pacbound.format.layers import codes
from pacbound.format.messages.message import Codebook, Quantized
from pacbound.training.problem import Price, Problem
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.training.runtime.descent import Goal, Schedule, descend
from pacbound.training.runtime.optimizers import Adam

_FLOAT16_MAX = float(np.finfo(np.float16).max)
# A level moves many coordinates at once, so it takes smaller steps.
_CODEBOOK_PACE = 0.05


def kmeans_start(z: Tensor, levels: int) -> Tensor:
    return codes.kmeans(z[:, None], levels)[:, 0].sort().values


def uniform_start(z: Tensor, levels: int) -> Tensor:
    return torch.linspace(float(z.min()), float(z.max()), levels) if levels > 1 else z.mean()[None]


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


def to_table(z: Tensor, codebook: Tensor) -> Quantized:
    """As it will be sent: float16 values, and no level that is empty or repeated."""
    z, codebook = z.detach().cpu(), codebook.detach().cpu()
    sent = codebook.clamp(-_FLOAT16_MAX, _FLOAT16_MAX).half().numpy() + np.float16(0)
    values, symbols = np.unique(sent[codes.nearest(z[:, None], codebook[:, None]).numpy()], return_inverse=True)
    return Quantized(Codebook(values), symbols)


def train_together(
    problem: Problem, z: Tensor, codebook: Tensor, schedule: Schedule, rate_weight: float, saved: Checkpoints, key: str
) -> Quantized:
    z, codebook = (tensor.to(problem.device, copy=True).requires_grad_() for tensor in (z, codebook))
    price = Price(problem, rate_weight)
    goal = Goal(
        [z, codebook],
        lambda x, targets: problem.losses(quantize(z, codebook), x, targets),
        penalty_gradient=lambda: torch.autograd.grad(smooth_length(z, codebook), z, price.value)[0],
        after_epoch=price.update,
        state=[price.value],
        optimizer=Adam([([z], schedule.lr), ([codebook], schedule.lr * _CODEBOOK_PACE)]),
    )
    descend(goal, problem.batches, schedule, saved, key, f"Quantizing to {len(codebook)} levels")
    return to_table(z, codebook)
