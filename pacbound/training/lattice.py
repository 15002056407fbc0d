"""Curvature-aware rounding: a beam search over Babai's nearest-plane tree. Width 1 is GPTQ's error feedback."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pacbound.core.message import STEPS_PER_OCTAVE, Grid, Quantized
from pacbound.settings import MAX_LEVELS

# Coordinates are rounded this many at a time, between matrix products that pass their errors on to the rest.
_BLOCK = 48
# A sparse code is cheaper than the Gaussian prior in the metric expects; this much of that prior is given back.
_RATE_REFUND = 0.3
_FLOOR_AND_CEILING = np.array([[0], [1]], np.float32)

# Which coordinates, and the upper Cholesky factor of I + H / decay among them.
Metric = Sequence[tuple[slice, Tensor]]


def factorise(curvature: Tensor, decay: float) -> Tensor:
    matrix = curvature.double() / decay
    matrix.diagonal().add_(1 + 1e-6 * matrix.diagonal().mean())
    return torch.linalg.cholesky(matrix, upper=True).float()


def step_size(z: Tensor, step: float) -> tuple[int, float]:
    """The nearest step that a message can hold to `step` deviations of a coordinate, and its exponent."""
    size = max(step * float(z.square().mean().sqrt()), float(z.abs().max()) / (MAX_LEVELS // 4), 2.0**-40)
    exponent = round(STEPS_PER_OCTAVE * math.log2(size))
    return exponent, 2 ** (exponent / STEPS_PER_OCTAVE)


def on_grid(multiples: np.ndarray, exponent: int) -> Quantized:
    multiples = multiples.clip(-(MAX_LEVELS // 2), MAX_LEVELS // 2).astype(np.int64)
    reach = int(np.abs(multiples).max())
    return Quantized(Grid(reach, exponent), multiples + reach)


def nearby_points(target: Tensor, metric: Metric, width: int, count: int) -> np.ndarray:
    """`count` integer vectors near `target`, each block of the metric being rounded by itself."""
    points = np.zeros((count, len(target)), np.float32)
    for part, factor in metric:
        nearest = closest_points(target[part], factor, width)
        points[:, part] = nearest[np.arange(count) % len(nearest)]
    return points


def closest_points(target: Tensor, factor: Tensor, width: int, refund: float = _RATE_REFUND) -> np.ndarray:
    """Integer vectors k with a small |factor (k - target)|^2 - refund |k|^2, best first."""
    dim, goal, curvatures = len(target), target.numpy(), factor.diagonal().square().numpy()
    feedback = (factor / factor.diagonal()[:, None]).T.contiguous()  # row i: what an error in i does to earlier centres
    centres, costs = target[None].clone(), np.zeros(1, np.float32)
    trail = []
    for end in range(dim, 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        # A column of `local` holds a coordinate's centre until it is rounded, and its rounding error afterwards.
        local, roots = centres[:, start:end].numpy().copy(), np.arange(len(costs))
        local_feedback = feedback[start:end, start:end].numpy()
        for j in reversed(range(end - start)):
            centre, curvature = local[:, j], curvatures[start + j]
            choices = np.floor(centre * (curvature / (curvature - refund))) + _FLOOR_AND_CEILING
            extended = (costs + curvature * (choices - centre) ** 2 - refund * choices**2).ravel()
            kept = extended.argpartition(width)[:width] if len(extended) > width else np.arange(len(extended))
            parents, chosen = kept % len(costs), choices.ravel()[kept]
            costs, local, roots = extended[kept], local[parents], roots[parents]
            local[:, j] = chosen - goal[start + j]
            local[:, :j] -= local[:, j, None] * local_feedback[j, :j]
            trail.append((parents.astype(np.int16), chosen))
        costs -= costs.min()
        centres = centres[torch.from_numpy(roots), :start] - torch.from_numpy(local) @ feedback[start:end, :start]
    paths = costs.argsort(kind="stable")
    points = np.empty((len(paths), dim), np.float32)
    for i, (parents, chosen) in enumerate(reversed(trail)):
        points[:, i], paths = chosen[paths], parents[paths]
    return points
