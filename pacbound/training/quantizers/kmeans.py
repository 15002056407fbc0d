"""A learned codebook that starts from the k-means centres of the coordinates."""

from dataclasses import replace
from typing import cast

from torch import Tensor

from pacbound.format.layers.bottleneck import kmeans
from pacbound.format.messages.codebooks import Quantized
from pacbound.training.quantizers.base import TOO_COARSE, lattice_step, rounding_excess, train_quantized
from pacbound.training.quantizers.codebook import DEFAULT_LEVELS, LearnedCodebook

# A lattice at its best step has about so many values, but for a few outliers.
_LATTICE_LEVELS = 7


class KMeans(LearnedCodebook):
    def first_levels(self, z: Tensor, levels: int) -> Tensor:
        return kmeans(z[:, None], levels)[:, 0].sort().values

    def first_points(self) -> list[Tensor]:
        problem, trained, options = self.problem, self.trained, replace(self.options, quantizer="lattice", levels=None)
        if not self.starts_from_lattice():
            return [trained.z]
        rounded = cast(Quantized, train_quantized(problem, trained, options))
        return [trained.z, problem.restored(rounded, trained, lattice_step(problem, trained, options))]

    def starts_from_lattice(self) -> bool:
        """That is much the better start if the levels can hold its values, and for a head it costs only a moment."""
        return self.problem.rounds_quickly or (self.options.levels or DEFAULT_LEVELS) >= _LATTICE_LEVELS

    def is_finished(self, start: Quantized) -> bool:
        """A network was trained as it was rounded, and straight-through gradients seldom improve on that."""
        problem = self.problem
        if problem.rounds_quickly or not self.starts_from_lattice():
            return False
        return rounding_excess(problem, self.trained, start, roughly=True) <= TOO_COARSE
