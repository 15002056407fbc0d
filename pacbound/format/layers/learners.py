"""Classical learners as plain tensors, so that they are stored without pickle and outlive any library's release."""

from typing import Any

import torch
from torch import Tensor, nn

from pacbound.format.priors.weights import Weights

_DEEPEST = 256


class _Stored(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        for name, value in weights.items():
            self.register_buffer(name, value)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)


class Trees(_Stored):
    """Each tree adds its leaf's `value` to that leaf's `target` class. Both of a leaf's `branches` are itself."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.steps = min(int(self.depth), _DEEPEST)

    def forward(self, x: Tensor) -> Tensor:
        node = self.roots.expand(x.shape[0], -1)
        for _ in range(self.steps):
            right = x.gather(1, self.feature[node].long()) > self.threshold[node]
            node = self.branches[2 * node + right].long()
        return self.start.expand(x.shape[0], -1).scatter_add(1, self.target[node].long(), self.value[node])


class Votes(Trees):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).log()


class Affine(_Stored):
    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight.T + self.bias


class Kernel(Affine):
    """A linear function of Gaussian bumps around some of the training examples."""

    def forward(self, x: Tensor) -> Tensor:
        # In float32, these terms would cancel differently on each machine.
        x, centres = (x * self.scale).double(), self.centres.double()
        squares = x.square().sum(dim=1, keepdim=True) - 2 * x @ centres.T + centres.square().sum(dim=1)
        return super().forward((-self.gamma * squares).exp()).float()


LEARNERS: dict[str, type[nn.Module]] = {
    "boosting": Trees,
    "forest": Votes,
    "linear": Affine,
    "kernel": Kernel,
    "names": Affine,
    "averaged": Trees,
}


class Ensemble(nn.Module):
    """A weighted sum of its members' logits. Weights are named as in boosting.threshold, and `mix` has one for each."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        parts: dict[str, Weights] = {}
        for key, value in sorted(weights.items()):
            if "." in key:
                parts.setdefault(key.split(".")[0], {})[key.split(".")[1]] = value
        self.members = nn.ModuleList(LEARNERS[name](own) for name, own in parts.items())
        self.mix, self.bias = nn.Buffer(weights["mix"]), nn.Buffer(weights["bias"])

    def forward(self, x: Tensor) -> Tensor:
        logits = torch.stack([member(x.flatten(1).float()) for member in self.members], dim=2) @ self.mix + self.bias
        return logits - logits.mean(dim=1, keepdim=True)
