"""The Kronecker product for a linear head."""

import math
from typing import Any

import numpy as np
from torch import Tensor, nn

from pacbound.format.priors.base import Prior
from pacbound.format.projectors.base import Projector, as_float32, check_dim, padded, taper
from pacbound.format.projectors.sizes import check_entries
from pacbound.format.seeds import Stream


class KronHead(Projector):
    """A Kronecker product aligned with a linear head: weights (classes x features) = C Z^T F^T.

    C spans the changes to the logits that do not move all classes alike, which no prediction could notice.
    F mixes the features at random, or just the leading ones if they are `ordered`.
    """

    scaled = False

    def __init__(self, classes: int, features: int, dim: int, stream: Stream, ordered: bool = False) -> None:
        check_dim("a linear head", dim, (classes - 1) * features, f"it has {features:,} inputs and {classes} classes")
        super().__init__(classes * features, dim, stream)
        rows = min(classes - 1, dim)
        columns = math.ceil(dim / rows)
        check_entries("The head's projector", max(features * columns, self.size))
        # Cosines of rising frequency are orthonormal, sum to zero, and treat the classes alike.
        cosines = np.cos(np.pi * np.outer(np.arange(classes) + 0.5, np.arange(1, rows + 1)) / classes)
        self.left = nn.Buffer(as_float32(cosines * math.sqrt(2 / classes)))
        mixed = columns if ordered else features
        mixing = stream.orthonormal(mixed, columns) * taper(columns)
        self.right = nn.Buffer(as_float32(np.pad(mixing * math.sqrt(mixed / columns), ((0, features - mixed), (0, 0)))))

    @classmethod
    def of(cls, body: Any, dim: int, stream: Stream, prior: Prior) -> Projector:
        return cls(len(body.weight), body.weight.shape[1], dim, stream, body.ordered)

    @classmethod
    def dimensions(cls, body: Any) -> range:
        classes, features = body.weight.shape
        return range(classes - 1, (classes - 1) * features + 1, classes - 1)

    def matrix(self, z: Tensor) -> Tensor:
        """C Z^T: the head's weights on the projected features. `z` may have leading axes."""
        return self.left @ padded(z, self.right.shape[1], self.left.shape[1]).mT

    def forward(self, z: Tensor) -> Tensor:
        return (self.matrix(z) @ self.right.T).flatten()
