"""Nearest codes, straight-through gradients and the k-means start, for weights and for activations alike."""

import torch
from torch import Tensor


def squared_distances(vectors: Tensor, codebook: Tensor) -> Tensor:
    """From vectors (..., m) to a codebook (L, m), as (..., L). Differences are taken first, so nothing cancels."""
    return (vectors.unsqueeze(-2) - codebook).square().sum(dim=-1)


def nearest(vectors: Tensor, codebook: Tensor) -> Tensor:
    with torch.no_grad():
        return squared_distances(vectors, codebook).argmin(dim=-1)


def margin(vectors: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor]:
    """By how much the nearest of two or more codes wins, and the size that rounding errors in that are relative to."""
    best, second = squared_distances(vectors, codebook).topk(2, largest=False).values.unbind(dim=-1)
    # An error e in a vector moves the gap by 2 e . (c1 - c2), and |c1 - c2| is at most 2 sqrt(second).
    return second - best, torch.maximum(second, second.sqrt() * vectors.norm(dim=-1))


def straight_through(vectors: Tensor, codes: Tensor) -> Tensor:
    """Exactly the value of `codes`. The gradient reaches `vectors` unchanged, and `codes` unless they are detached."""
    return codes + (vectors - vectors.detach())


def kmeans(vectors: Tensor, levels: int) -> Tensor:
    """Centres for vectors (n, m) on the CPU: `levels` of them, or the distinct vectors if those are no more."""
    if len(distinct := vectors.unique(dim=0)) <= levels:
        return distinct
    from sklearn.cluster import KMeans

    centres = KMeans(levels, n_init=3, random_state=0).fit(vectors.double().numpy()).cluster_centers_
    return torch.from_numpy(centres).to(vectors.dtype)
