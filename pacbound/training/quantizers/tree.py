"""Coding a head as a path through a tree of Gaussian values, which comes near a perfect vector quantizer."""

from functools import partial

import torch
from torch import Tensor

from pacbound.format.messages.tree import MOST_RATE, Path
from pacbound.format.support.errors import InputError
from pacbound.training.effort import EFFORTS
from pacbound.training.head.problem import FINALISTS, HeadProblem
from pacbound.training.head.tree_search import TreeSearch, posterior
from pacbound.training.quantizers.base import Quantizer
from pacbound.training.runtime.optimizers import FULL_CURVATURE

# The curvature tells the bits of a perfect code only roughly, so these multiples of them are tried.
_MULTIPLES = 0.88, 1.08
# The uncoded coordinates are trained again between so many stretches, by default for so many iterations.
_STRETCHES, _ITERATIONS = 24, 3
# Each such search is partly luck, so several are made: a further multiple, and how much sharper the loss ends up.
_TRIES = (1.04, 1.6), (0.95, 2.2), (1.0, 3.0)
ONLY_HEADS = f"--quantizer tree is for a linear head under kron-product, with d up to {FULL_CURVATURE:,}. Use lattice."


class Tree(Quantizer):
    def quantize(self) -> Path:
        if not isinstance(problem := self.problem, HeadProblem) or problem.dim > FULL_CURVATURE:
            raise InputError(ONLY_HEADS)
        iterations = _ITERATIONS if self.options.quant_epochs is None else self.options.quant_epochs
        [(_, factor)] = problem.metric(self.trained.z, self.trained.decay)
        scale, bits = posterior(self.trained.z, factor)
        search = partial(self._search, problem, factor, scale)
        plain = {multiple * bits: search(multiple * bits, 1, 0) for multiple in _MULTIPLES}
        better = min(plain, key=lambda size: problem.score(plain[size]))
        again = [search(better * more, sharp, iterations) for more, sharp in _TRIES if iterations]
        return problem.best([plain[better], *again])

    def _search(
        self, problem: HeadProblem, factor: Tensor, scale: float, bits: float, sharpest: float, iterations: int
    ) -> Path:
        z, decay = self.trained.z, self.trained.decay
        width, target = EFFORTS[self.trained.options.effort].width, z.to(problem.device) / scale
        search = TreeSearch(factor, min(round(bits), MOST_RATE * problem.dim), width)
        stops = {problem.dim * part // _STRETCHES for part in range(_STRETCHES)} - {0} if iterations else set()
        for free in sorted(stops, reverse=True):
            search.advance(target, free)
            expected = _expected(target, factor, search.cheapest(1)[0])
            # The loss is smooth to allow for the noise of coding, and less of that remains to come.
            sharpness = 1 / (1 - (1 - 1 / sharpest) * (1 - free / problem.dim))
            better = problem.refit(scale * expected, decay, factor[:free, :free], sharpness, iterations)
            target = target + better / scale - expected
        search.advance(target, 0)
        ends = search.cheapest(max(FINALISTS, width // 4))
        return problem.best([search.path(end) for end in ends[problem.rough_errors(ends).argsort()[:FINALISTS]]])


def _expected(target: Tensor, factor: Tensor, coded: Tensor) -> Tensor:
    """The point nearest to the target in the metric, among those that end in the coded values."""
    free = len(target) - len(coded)
    pull = factor[:free, free:] @ (target[free:] - coded)
    shift = torch.linalg.solve_triangular(factor[:free, :free], pull[:, None], upper=True)[:, 0]
    return torch.cat([target[:free] + shift, coded])
