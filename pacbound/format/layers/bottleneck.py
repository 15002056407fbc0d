"""The discretization q(h, L, G) of Liu et al. (2021), Discrete-Valued Neural Communication, section E.2."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format import evaluation
from pacbound.format.layers import codes
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError


@dataclass(frozen=True)
class Usage:
    """How many parts chose each code."""

    counts: tuple[int, ...]

    @property
    def dead(self) -> tuple[int, ...]:
        return tuple(code for code, count in enumerate(self.counts) if not count)

    @property
    def perplexity(self) -> float:
        """The number of equally used codes that would have the same entropy."""
        shares = torch.tensor(self.counts) / max(1, sum(self.counts))
        return float(torch.special.entr(shares).sum().exp())


class DiscreteBottleneck(nn.Module):
    """Splits the last axis into `groups` parts, and replaces each by the nearest of `levels` shared codes.

    Calling it changes no state, in any mode. Data reaches the codebook only through `start`, `revive` and the
    gradient of `losses`, so a model that is certified from scratch cannot carry any in.
    """

    def __init__(self, features: int, levels: int, groups: int, commitment: float = 0.25) -> None:
        super().__init__()
        if min(features, levels, groups) < 1 or features % groups:
            raise InputError(
                f"A bottleneck cannot have {features} features, {levels} levels and {groups} groups. "
                "Make all three positive, and the features a multiple of the groups."
            )
        self.features, self.levels, self.groups, self.commitment = features, levels, groups, commitment
        width = features // groups
        self.codebook: Tensor = nn.Parameter(torch.randn(levels, width) / width**0.5)

    def extra_repr(self) -> str:
        return f"features={self.features}, levels={self.levels}, groups={self.groups}, commitment={self.commitment}"

    def forward(self, h: Tensor) -> Tensor:
        """The task's gradient passes straight through to `h`, and none of it reaches the codebook."""
        parts, codebook = self.split(h), self.codebook.detach()
        output = codes.straight_through(parts, codebook[codes.nearest(parts, codebook)]).flatten(-2)
        # Errors are counted without gradients, so training need not pay for the margins.
        if torch.is_grad_enabled() or self.levels == 1:
            return output
        return evaluation.spoil_near_ties(output, *codes.margin(parts, codebook))

    def split(self, h: Tensor) -> Tensor:
        if h.shape[-1] != self.features:
            raise InputError(f"This bottleneck takes {self.features} features on the last axis, not {h.shape[-1]}.")
        return h.unflatten(-1, (self.groups, -1))

    def assign(self, h: Tensor) -> Tensor:
        """The index of each part's code, as (..., groups)."""
        return codes.nearest(self.split(h), self.codebook)

    def losses(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """The codebook loss |sg(s) - e|^2 and the commitment loss beta |s - sg(e)|^2, as means over the parts s."""
        parts, chosen = self.split(h), functional.embedding(self.assign(h), self.codebook)
        return (
            (parts.detach() - chosen).square().sum(dim=-1).mean(),
            self.commitment * (parts - chosen.detach()).square().sum(dim=-1).mean(),
        )

    def usage(self, h: Tensor) -> Usage:
        return Usage(tuple(self.assign(h).flatten().bincount(minlength=self.levels).tolist()))

    @torch.no_grad()
    def start(self, h: Tensor) -> None:
        """Put the codes at the k-means centres of these parts. Codes for which no part is left stay as they are."""
        centres = codes.kmeans(self._rows(h).cpu(), self.levels)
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

    def fix_codebook(self, deviation: float) -> None:
        """Make the codes constants from a fixed seed. They cost no bits, and no training moves them."""
        values = Stream(0, "codebook").normal(*self.codebook.shape) * deviation
        del self.codebook
        self.codebook = nn.Buffer(torch.from_numpy(values).float())

    def _rows(self, h: Tensor) -> Tensor:
        return self.split(h).flatten(0, -2).to(self.codebook.dtype)


class Traffic:
    """Records what enters each bottleneck of a model inside a `with` block, however often each is called."""

    def __init__(self, model: nn.Module) -> None:
        self._heard: dict[DiscreteBottleneck, list[Tensor]] = {
            layer: [] for layer in model.modules() if isinstance(layer, DiscreteBottleneck)
        }

    def __enter__(self) -> Self:
        self._hooks = [
            layer.register_forward_pre_hook(lambda _, given, heard=heard: heard.append(given[0]))
            for layer, heard in self._heard.items()
        ]
        return self

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def take(self) -> dict[DiscreteBottleneck, Tensor]:
        """The vectors (count, features) that each bottleneck has had since they were last taken."""
        taken = {}
        for layer, heard in self._heard.items():
            if heard:
                taken[layer] = torch.cat([h.reshape(-1, layer.features) for h in heard])
                heard.clear()
        return taken

    def loss(self) -> Tensor:
        """Take the vectors, and add up every bottleneck's codebook and commitment losses."""
        return sum((loss for layer, h in self.take().items() for loss in layer.losses(h)), torch.zeros(()))
