"""Nearest codes and straight-through gradients, for weights and for activations alike."""

import torch
from torch import Tensor, nn

from pacbound.format.layers.ties import spoiler
from pacbound.format.support.errors import InputError


def squared_distances(vectors: Tensor, codebook: Tensor) -> Tensor:
    """From vectors (..., m) to a codebook (L, m), as (..., L). Differences are taken first, so nothing cancels."""
    return (vectors.unsqueeze(-2) - codebook).square().sum(dim=-1)


def nearest(vectors: Tensor, codebook: Tensor) -> Tensor:
    return squared_distances(vectors.detach(), codebook.detach()).argmin(dim=-1)


def straight_through(vectors: Tensor, codes: Tensor) -> Tensor:
    """Exactly the value of `codes`. The gradient reaches `vectors` unchanged, and `codes` unless they are detached."""
    return codes + (vectors - vectors.detach())


class NearestCodes(nn.Module):
    """Splits the last axis into `groups` parts, and replaces each by the nearest of `levels` shared codes."""

    makes_hard_choices = True

    def __init__(self, features: int, levels: int, groups: int) -> None:
        super().__init__()
        if min(features, levels, groups) < 1 or features % groups:
            raise InputError(
                f"A bottleneck cannot have {features} features, {levels} levels and {groups} groups. "
                "Make all three positive, and the features a multiple of the groups."
            )
        self.features, self.levels, self.groups = features, levels, groups
        width = features // groups
        self.codebook: Tensor = nn.Parameter(torch.randn(levels, width) / width**0.5)

    def forward(self, h: Tensor) -> Tensor:
        """The task's gradient passes straight through to `h`, and none of it reaches the codebook."""
        parts, codebook = self.split(h), self.codebook.detach()
        output = straight_through(parts, codebook[nearest(parts, codebook)]).flatten(-2)
        # Errors are counted without gradients, so training need not pay for the margins.
        if torch.is_grad_enabled() or self.levels == 1:
            return output
        best, second = squared_distances(parts, codebook).topk(2, largest=False).values.unbind(dim=-1)
        # An error e in a part moves the gap by 2 e . (c1 - c2), and |c1 - c2| is at most 2 sqrt(second).
        return spoiler.get()(output, second - best, torch.maximum(second, second.sqrt() * parts.norm(dim=-1)))

    def split(self, h: Tensor) -> Tensor:
        if h.shape[-1] != self.features:
            raise InputError(f"This bottleneck takes {self.features} features on the last axis, not {h.shape[-1]}.")
        return h.unflatten(-1, (self.groups, -1))

    def assign(self, h: Tensor) -> Tensor:
        """The index of each part's code, as (..., groups)."""
        return nearest(self.split(h), self.codebook)
