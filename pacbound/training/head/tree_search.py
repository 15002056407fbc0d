"""A beam search through the tree of Gaussian values, for paths that end near a target in the curvature's metric."""

import math

import torch
from torch import Tensor

from pacbound.format.messages import tree
from pacbound.training.beam import BLOCK
from pacbound.training.encoding import fixed


class TreeSearch:
    """Keeps the paths v with the least |R (v - t)|^2 - |v|^2, which is their surprise under the Gaussian posterior
    over that under the tree's own prior. R is `factor`, and t may move as the search goes on."""

    def __init__(self, factor: Tensor, bits: int, width: int) -> None:
        self._factor, self._width, self._widths = factor, width, tree.widths(len(factor), bits)
        self._table = torch.from_numpy(tree.TABLE).to(factor.device)
        self._costs, self._states = factor.new_zeros(1), factor.new_ones(1, dtype=torch.long)
        # The last coordinates, which are coded so far, of each path.
        self._paths = factor.new_zeros(1, 0)

    def cheapest(self, count: int) -> Tensor:
        return self._paths[self._costs.argsort()[:count]]

    def advance(self, target: Tensor, stop: int) -> None:
        """Code the coordinates down to number `stop`."""
        for end in range(len(target) - self._paths.shape[1], stop, -BLOCK):
            start = max(stop, end - BLOCK)
            rows = self._factor[start:end, start:].T
            residuals = torch.addmm(target[start:] @ rows, self._paths, rows[end - start :], alpha=-1)
            chosen, origins = self._extend(residuals, rows[: end - start], self._widths[start:end])
            self._paths = torch.cat([chosen, self._paths[origins]], dim=1)

    def _extend(self, residuals: Tensor, columns: Tensor, widths: list[int]) -> tuple[Tensor, Tensor]:
        """A column of `residuals` holds a coordinate's residual until it is coded, and its value afterwards."""
        costs, states = self._costs, self._states
        origins = torch.arange(len(costs), device=costs.device)
        for at, width in reversed(list(enumerate(widths))):
            places, states = tree.branch(states, torch.arange(1 << width, device=costs.device)[:, None], width)
            values = self._table[places]
            errors = torch.addcmul(residuals[:, at], values, columns[at, at], value=-1)
            costs = torch.addcmul(costs, errors, errors).addcmul_(values, values, value=-1)
            costs, states, values = costs.flatten(), states.flatten(), values.flatten()
            if width:
                costs, kept = costs.topk(min(self._width, len(costs)), largest=False, sorted=False)
                parents, states, values = kept % len(origins), states[kept], values[kept]
                residuals, origins = residuals.index_select(0, parents), origins[parents]
            residuals[:, :at].addcmul_(values[:, None], columns[at, :at], value=-1)
            residuals[:, at] = values
        self._costs, self._states = costs - costs.amin(), states
        return residuals, origins

    def path(self, values: Tensor) -> tree.Path:
        """The turns that led to a whole path's values."""
        places = torch.searchsorted(self._table, values).tolist()
        turns = [
            fixed(place >> (tree.TABLE_BITS - width), width) for place, width in zip(places, self._widths, strict=True)
        ]
        return tree.Path(len(values), "".join(reversed(turns)))


def posterior(z: Tensor, factor: Tensor) -> tuple[float, float]:
    """The deviation of the prior that suits a Gaussian posterior around z, and the bits that a draw from it costs."""
    inverse = torch.linalg.solve_triangular(factor, torch.eye(len(factor), device=factor.device), upper=True)
    known = max(len(factor) - float(inverse.square().sum()), 1e-3)
    return max(math.sqrt(float(z.square().sum()) / known), 1e-20), float(factor.diagonal().log2().sum())
