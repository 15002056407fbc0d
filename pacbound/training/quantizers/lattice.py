"""Curvature-aware rounding to a grid."""

from pacbound.format.messages.codebooks import Quantized
from pacbound.training.quantizers.base import Quantizer, lattice_step
from pacbound.training.quantizers.kmeans import KMeans


class Lattice(Quantizer):
    searched = "step"

    def quantize(self) -> Quantized:
        problem, trained, options = self.problem, self.trained, self.options
        if options.levels:
            return _LearnedFromLattice(problem, trained, options).quantize()
        step = lattice_step(problem, trained, options)
        return problem.best(problem.round_to_lattice(trained, step, options.quant_epochs, self.unfinished))


class _LearnedFromLattice(KMeans):
    def starts_from_lattice(self) -> bool:
        return True
