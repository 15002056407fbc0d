"""Nearest codes and straight-through gradients, for weights and for activations alike."""

import torch
from torch import Tensor


def squared_distances(vectors: Tensor, codebook: Tensor) -> Tensor:
    """From vectors (..., m) to a codebook (L, m), as (..., L). Differences are taken first, so nothing cancels."""
    return (vectors.unsqueeze(-2) - codebook).square().sum(dim=-1)


def nearest(vectors: Tensor, codebook: Tensor) -> Tensor:
    with torch.no_grad():
        return squared_distances(vectors, codebook).argmin(dim=-1)


def straight_through(vectors: Tensor, codes: Tensor) -> Tensor:
    """Exactly the value of `codes`. The gradient reaches `vectors` unchanged, and `codes` unless they are detached."""
    return codes + (vectors - vectors.detach())
