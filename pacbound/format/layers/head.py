"""The linear classifier that a subspace treats in its own way."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Head(nn.Module):
    """A linear classifier that starts at zero, over features of about unit length and a constant.

    `prepare` has no parameters. With `ordered`, the features come in falling order of importance.
    """

    # Features of unit length need larger weights than a network's hidden units do.
    subspace_gain, is_linear_head = 4.0, True

    def __init__(self, features: int, classes: int, prepare: nn.Module | None = None, ordered: bool = False) -> None:
        super().__init__()
        self.prepare, self.ordered = prepare or nn.Identity(), ordered
        self.weight = nn.Parameter(torch.zeros(classes, 1 + features))

    def features(self, x: Tensor) -> Tensor:
        return functional.pad(self.prepare(x).flatten(1), (1, 0), value=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.features(x) @ self.weight.T
