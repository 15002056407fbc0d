"""Spending a step on the examples that have a gradient. Once a network is mostly right, they are few.

A batch is first run without gradients. Then a part of it is drawn in proportion to each example's gradient at the
outputs, with weights that leave the gradient's mean as it was. That is priority sampling (Duffield et al. 2007).
Where that part is small, the first run too is only of a part, drawn by the gradients that its examples had before.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from pacbound.format.support.layers import watching
from pacbound.training.runtime import distributed

Losses = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

# The parts of a batch that may be kept. They are few, since a CPU prepares its kernels for each shape.
_SHARES = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2)
# The parts that the first run may be of. Earlier gradients say less, so it takes this many times what is to be kept.
_FIRST_SHARES, _MARGIN = (3 / 8, 1 / 2), 4
# The variance that sampling may add to the gradient, over what the batch has by itself.
_NOISE = 0.1
# A second forward pass pays only if an example takes this many products, in all and for each weight.
_LEAST_PRODUCTS, _LEAST_USES = 400_000, 3
_MULTIPLYING = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.MultiheadAttention | nn.RNNBase


def is_worth_thinning(network: nn.Module, forward: Callable[[Tensor], Tensor], x: Tensor) -> bool:
    """`forward` runs `network`."""
    # A GPU repeats a captured step, whose shapes cannot follow the gradients.
    if not x.is_cpu:
        return False
    products = []

    def count(layer: nn.Module, _: Tensor, output: Tensor | tuple[Tensor, ...]) -> None:
        if isinstance(first := output[0] if isinstance(output, tuple) else output, Tensor):
            places = first.numel() / getattr(layer, "out_channels", first.shape[-1]) / len(x)
            products.append(places * sum(map(Tensor.numel, layer.parameters())))

    with torch.no_grad(), watching((layer for layer in network.modules() if isinstance(layer, _MULTIPLYING)), count):
        forward(x)
    return sum(products) >= max(_LEAST_PRODUCTS, _LEAST_USES * sum(map(Tensor.numel, network.parameters())))


class Thinning:
    """A batch's losses and errors, with sums and a gradient that are right on average."""

    def __init__(self, forward: Callable[[Tensor], Tensor], losses: Losses, sizes: Tensor) -> None:
        """`losses` takes what `forward` gives, and the targets. `sizes` is kept up to date: it has each example's
        latest gradient, or -1."""
        self._forward, self._losses, self.sizes = forward, losses, sizes
        self.begin_epoch()

    def begin_epoch(self) -> None:
        """An epoch must go as it would in a run that was resumed here, which has only the first rank's `sizes`."""
        # The share that recent batches needed. Above a half, the second forward pass costs more than it saves.
        self._usual = 0.6
        self._remembers = distributed.size() == 1 and bool((self.sizes >= 0).all())

    def __call__(self, x: Tensor, targets: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        thins, (seen, weights) = self._usual < _SHARES[-1], self._first_part(rows)
        with torch.set_grad_enabled(not thins):
            outputs = self._forward(x[seen])
        losses, wrong = self._losses(outputs.requires_grad_(), targets[seen])
        [slopes] = torch.autograd.grad(losses.sum(), outputs, retain_graph=True)
        self.sizes[rows[seen]] = sizes = slopes.reshape(len(seen), -1).norm(dim=1)
        count = enough(weights * sizes, len(x))
        self._usual += (count / len(x) - self._usual) / 4
        if not thins:
            return losses, wrong
        kept, again = draw(weights * sizes, count)
        drawn = self._losses(self._forward(x[seen[kept]]), targets[seen[kept]])[0]
        losses = losses.detach().index_add(0, kept, again * (drawn - drawn.detach()))
        zeros = torch.zeros(len(x))
        return zeros.index_add(0, seen, weights * losses), zeros.index_add(0, seen, weights * wrong)

    @property
    def pace(self) -> float:
        """For the learning rate. To an example that has turned hard, the first part is just a smaller batch."""
        return math.sqrt(self._first_share)

    @property
    def _first_share(self) -> float:
        return next((share for share in _FIRST_SHARES if self._remembers and share >= _MARGIN * self._usual), 1)

    def _first_part(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        # Gradients change between epochs, so their sizes are drawn together, and even the smallest has a chance.
        roots = self.sizes[rows].sqrt()
        return draw(roots + roots.mean() / 10, math.ceil(self._first_share * len(rows)))


def enough(sizes: Tensor, batch: int) -> int:
    """How many to draw from this part of a batch, for the added variance to stay within `_NOISE`."""
    counts = (torch.tensor(_SHARES) * batch).ceil().clamp(min=2)
    # With the j largest kept for certain, the others share the remaining draws. The best j gives the lowest threshold.
    tails, left = sizes.sort().values.cumsum(0).flip(0), counts[:, None] - torch.arange(len(sizes))
    thresholds = torch.where(left > 1, tails / (left - 1), torch.inf).amin(dim=1)
    added = (thresholds[:, None] - sizes).relu() @ sizes
    return int(min([len(sizes), *counts[added <= _NOISE * sizes.square().sum()].tolist()]))


def draw(sizes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`count` rows and their weights. Every row's weight has a mean of 1, taking it as 0 where it is not drawn."""
    if count >= len(sizes):
        return torch.arange(len(sizes)), torch.ones_like(sizes)
    sizes = sizes.clamp(min=1e-20)
    priorities, rows = (sizes / (1 - torch.rand(len(sizes)))).topk(count + 1)
    return rows[:-1], (priorities[-1] / sizes[rows[:-1]]).clamp(min=1)
