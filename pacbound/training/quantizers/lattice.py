"""Curvature-aware rounding to a grid."""

import math

from pacbound.training.problem import Problem, Rounded, Trained
from pacbound.training.quantizers.base import Quantizer, lattice_step
from pacbound.training.quantizers.kmeans import KMeans
from pacbound.training.runtime import distributed


class Lattice(Quantizer):
    searched = "step"

    def quantize(self) -> Rounded:
        problem, trained, options = self.problem, self.trained, self.options
        if options.levels:
            return _LearnedFromLattice(problem, trained, options).quantize()
        step = lattice_step(problem, trained, options)
        return problem.best(problem.round_to_lattice(trained, step, options.quant_epochs, self.unfinished))


class _LearnedFromLattice(KMeans):
    def starts_from_lattice(self) -> bool:
        return True


def rounding_excess(problem: Problem, trained: Trained, rounded: Rounded) -> float:
    """What rounding cost the bound in errors, over what it costs at the best step.

    That cost grows as step^2 and the length falls as d ln(step), so at the best step it equals d / 2 nats of message.
    """
    bits = len(problem.encode(rounded.quantized))
    error = distributed.from_leader(lambda: problem.errors([trained.z])[0])
    unrounded, longer = (problem.aim.bound(error, length) for length in (bits, bits + problem.dim / 2 / math.log(2)))
    return (rounded.score - unrounded) / max(longer - unrounded, 1e-9 * longer)
