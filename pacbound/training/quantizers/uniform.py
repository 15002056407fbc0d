"""A learned codebook that starts from evenly spaced levels."""

import torch
from torch import Tensor

from pacbound.training.quantizers.codebook import LearnedCodebook


class Uniform(LearnedCodebook):
    def first_levels(self, z: Tensor, levels: int) -> Tensor:
        return torch.linspace(float(z.min()), float(z.max()), levels) if levels > 1 else z.mean()[None]
