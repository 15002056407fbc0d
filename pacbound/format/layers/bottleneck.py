"""The discretization q(h, L, G) of Liu et al. (2021), Discrete-Valued Neural Communication, section E.2."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from pacbound.format import evaluation
from pacbound.format.layers import codes
from pacbound.format.layers.codes import NearestCodes


@dataclass(frozen=True)
class Usage:
    """How many parts chose each code."""

    counts: tuple[int, ...]

    @classmethod
    def of(cls, layer: NearestCodes, h: Tensor) -> Self:
        return cls(tuple(layer.assign(h).flatten().bincount(minlength=layer.levels).tolist()))

    @property
    def dead(self) -> tuple[int, ...]:
        return tuple(code for code, count in enumerate(self.counts) if not count)

    @property
    def perplexity(self) -> float:
        """The number of equally used codes that would have the same entropy."""
        shares = torch.tensor(self.counts) / max(1, sum(self.counts))
        return float(torch.special.entr(shares).sum().exp())


class DiscreteBottleneck(NearestCodes):
    """Splits the last axis into `groups` parts, and replaces each by the nearest of `levels` shared codes.

    Calling it changes no state, in any mode. Data reaches the codebook only through `start`, `revive` and the
    gradient of `losses`, so a model that is certified from scratch cannot carry any in.
    """

    def __init__(self, features: int, levels: int, groups: int, commitment: float = 0.25) -> None:
        super().__init__(features, levels, groups)
        self.commitment = commitment

    def extra_repr(self) -> str:
        return f"features={self.features}, levels={self.levels}, groups={self.groups}, commitment={self.commitment}"

    def losses(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """The codebook loss |sg(s) - e|^2 and the commitment loss beta |s - sg(e)|^2, as means over the parts s."""
        parts, chosen = self.split(h), functional.embedding(self.assign(h), self.codebook)
        return (
            (parts.detach() - chosen).square().sum(dim=-1).mean(),
            self.commitment * (parts - chosen.detach()).square().sum(dim=-1).mean(),
        )

    def usage(self, h: Tensor) -> Usage:
        return Usage.of(self, h)

    @torch.no_grad()
    def start(self, h: Tensor) -> None:
        """Put the codes at the k-means centres of these parts. Codes for which no part is left stay as they are."""
        centres = kmeans(self._rows(h).cpu(), self.levels)
        self.codebook[: len(centres)] = centres.to(self.codebook)

    @torch.no_grad()
    def revive(self, h: Tensor) -> int:
        """Move each code that no part chooses to the part that is then worst served, and count the codes moved."""
        parts, moved = self._rows(h), 0
        distances = (parts - self.codebook[self.assign(h).flatten()]).square().sum(dim=1)
        for code in self.usage(h).dead:
            # A second code in the same place would tie with the first for good.
            if not distances.max() > evaluation.NEAR_TIE * parts.square().sum(dim=1).mean():
                break
            self.codebook[code] = parts[distances.argmax()]
            distances = distances.minimum(codes.squared_distances(parts, self.codebook[code, None])[:, 0])
            moved += 1
        return moved

    def _rows(self, h: Tensor) -> Tensor:
        return self.split(h).flatten(0, -2).to(self.codebook.dtype)


def kmeans(vectors: Tensor, levels: int) -> Tensor:
    """Centres for vectors (n, m) on the CPU: `levels` of them, or the distinct vectors if those are no more."""
    if len(distinct := vectors.unique(dim=0)) <= levels:
        return distinct
    from sklearn.cluster import KMeans

    centres = KMeans(levels, n_init=3, random_state=0).fit(vectors.double().numpy()).cluster_centers_
    return torch.from_numpy(centres).to(vectors.dtype)
