"""What a model is to the rest of the package."""

import math
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Network:
    """A frozen stem, whose output is computed once for a dataset, under a body with its initial weights w0.

    The body's parameters that require gradients span the space in which the subspace is drawn. The body is new
    on each build; equal stems are one object, which is how their features are shared.
    """

    body: nn.Module
    stem: nn.Module | None = None


class Classifier(nn.Module):
    """Maps a batch of prepared inputs (pixels between 0 and 1) to logits."""

    def __init__(self, stem: nn.Module | None, body: nn.Module) -> None:
        super().__init__()
        self.stem, self.body, self.largest_batch = stem, body, getattr(stem, "largest_batch", None)
        self.eval().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x if self.stem is None else self.stem(x))


def fan_in(weight: Tensor) -> int:
    return math.prod(weight.shape[1:])
