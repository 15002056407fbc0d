"""A learned codebook that starts from the k-means centres of the coordinates."""

from dataclasses import replace
from typing import cast

from torch import Tensor

from pacbound.format.layers.bottleneck import kmeans
from pacbound.format.messages.codebooks import Quantized
from pacbound.training.quantizers.base import lattice_step, train_quantized
from pacbound.training.quantizers.codebook import LearnedCodebook


class KMeans(LearnedCodebook):
    def first_levels(self, z: Tensor, levels: int) -> Tensor:
        return kmeans(z[:, None], levels)[:, 0].sort().values

    def first_points(self) -> list[Tensor]:
        problem, trained, options = self.problem, self.trained, replace(self.options, quantizer="lattice", levels=None)
        if not self.starts_from_lattice():
            return [trained.z]
        rounded = cast(Quantized, train_quantized(problem, trained, options).quantized)
        return [trained.z, problem.restored(rounded, trained, lattice_step(problem, trained, options))]

    def starts_from_lattice(self) -> bool:
        """Where rounding first costs a moment, it is much the better start."""
        return self.problem.rounds_quickly
