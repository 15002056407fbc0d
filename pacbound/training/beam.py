"""Curvature-aware rounding: a beam search over Babai's nearest-plane tree. Width 1 is GPTQ's error feedback."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pacbound.format.limits import MAX_LEVELS
from pacbound.format.messages.codebooks import STEPS_PER_OCTAVE, Grid, Quantized
from pacbound.training.runtime.replay import Replayed

# Coordinates are rounded this many at a time, between matrix products that pass their errors on to the rest.
BLOCK = 48
# A sparse code is cheaper than the Gaussian prior in the metric expects; this much of that prior is given back.
_RATE_REFUND = 0.3
# Searches that run as one batch hold at most about this many paths between them.
_PATHS = 4096

# Blocks of coordinates as rows of indices, and the upper Cholesky factor of I + H / decay within each of those rows.
Metric = Sequence[tuple[Tensor, Tensor]]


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


def rough_bits(points: Tensor) -> Tensor:
    """About the length of each row's code: the entropy of its magnitudes, its signs, and the learning of each count."""
    magnitudes, dim = points.abs().clamp(max=MAX_LEVELS // 2).long(), points.shape[1]
    counts = points.new_zeros(len(points), MAX_LEVELS // 2 + 1).scatter_add_(1, magnitudes, torch.ones_like(points))
    entropy = dim * torch.special.entr(counts / dim).sum(dim=1) / math.log(2)
    return entropy + (dim - counts[:, 0]) + magnitudes.amax(dim=1) * math.log2(dim) / 2


def nearby_points(target: Tensor, metric: Metric, width: int, count: int) -> Tensor:
    """`count` integer vectors near `target`, each block of the metric being rounded by itself."""
    points = target.new_zeros(count, len(target))
    for blocks, factor in metric:
        nearest = closest_points(target[blocks], factor.expand(len(blocks), -1, -1), width, count)
        points[:, blocks] = nearest[:, torch.arange(count, device=target.device) % nearest.shape[1]].transpose(0, 1)
    return points


def closest_points(
    targets: Tensor, factors: Tensor, width: int, count: int = 1, refund: float = _RATE_REFUND
) -> Tensor:
    """For each target t and its factor R, integer vectors k with a small |R (k - t)|^2 - refund |k|^2.

    The result is (targets, up to `count`, coordinates), with the best first.
    """
    width = min(width, 2 ** targets.shape[1])
    size = max(1, _PATHS // width)
    batches = zip(targets.split(size), factors.split(size), strict=True)
    return torch.cat([_search(*batch, width, min(count, width), refund) for batch in batches])


def _search(targets: Tensor, factors: Tensor, width: int, count: int, refund: float) -> Tensor:
    searches, dim = targets.shape
    # The beam starts as one path, among placeholders that any real path beats.
    costs, paths = targets.new_full((searches, width), math.inf), targets.new_empty(searches, width, 0)
    costs[:, 0].zero_()
    for end in range(dim, 0, -BLOCK):
        block = slice(max(0, end - BLOCK), end)
        rows = factors[:, block, block.start :].mT
        residuals = torch.baddbmm(targets[:, None, block.start :] @ rows, paths, rows[:, end - block.start :], alpha=-1)
        costs, chosen, origins = _extend(costs, residuals, factors[:, block, block].mT.contiguous(), refund)
        paths = torch.cat([chosen, _take(paths, origins)], dim=2)
    return paths.take_along_dim(costs.topk(count, largest=False).indices[:, :, None], dim=1)


@Replayed
def _extend(costs: Tensor, residuals: Tensor, columns: Tensor, refund: float) -> tuple[Tensor, Tensor, Tensor]:
    """Round a block's coordinates, last first, keeping the cheapest paths after each.

    `residuals` (searches, paths, block) is R (t - k), with the coordinates that are not yet rounded at zero in k, and
    `columns` is the block's own part of R^T. Returns the costs, the integers and the earlier path that each continues.
    """
    searches, width, size = residuals.shape
    numbers = torch.arange(searches * width, device=costs.device).view(searches, width)
    parent_of, sides = numbers.repeat(1, 2), torch.arange(2.0, device=costs.device)[:, None]
    diagonal = columns.diagonal(dim1=1, dim2=2)
    # A coordinate's cheapest real value is its residual times this gain.
    pivots, gains = (each.T[:, :, None, None] for each in (diagonal, diagonal / (diagonal.square() - refund)))
    # A column holds a coordinate's residual until it is rounded, and its integer afterwards.
    state = torch.cat([residuals, numbers[:, :, None]], dim=2)
    for j in reversed(range(size)):
        residual = state[:, None, :, j]
        choices = torch.addcmul(sides, residual, gains[j]).floor_()
        errors = torch.addcmul(residual, choices, pivots[j], value=-1)
        extended = torch.addcmul(costs[:, None], errors, errors).addcmul_(choices, choices, value=-refund)
        costs, kept = extended.flatten(1).topk(width, largest=False, sorted=False)
        state, chosen = _take(state, parent_of.gather(1, kept)), choices.flatten(1).gather(1, kept)
        state[:, :, :j].addcmul_(chosen[:, :, None], columns[:, None, j, :j], value=-1)
        state[:, :, j] = chosen
    return costs - costs.amin(dim=1, keepdim=True), state[:, :, :size], state[:, :, size].long()


def _take(paths: Tensor, numbers: Tensor) -> Tensor:
    """The paths with these numbers, which run on from one search to the next."""
    return paths.flatten(0, 1).index_select(0, numbers.flatten()).view(paths.shape)
