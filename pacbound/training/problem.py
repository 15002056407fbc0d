"""A subspace together with the examples that it is trained on."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pacbound import progress
from pacbound.core import evaluation
from pacbound.models.subspace import Subspace
from pacbound.training import lattice, objective
from pacbound.training.acceleration import low_precision
from pacbound.training.batches import Batches

# Up to this d, curvature is one d x d matrix. Beyond it, it is kept in blocks.
FULL_CURVATURE = 4608
_BLOCK = 512
_MICROBATCH = 8


class Problem:
    """`x` holds the stem's features. `n` is the number of certified examples, which a pilot run has only a part of.

    `key` names all of this for checkpoints.
    """

    # Whether multiplying the coordinates by a positive number changes no prediction.
    scale_free = False
    power = 0.5
    # The lattice step that suits a message near its best, in deviations of a coordinate.
    step = 2.0

    def __init__(
        self,
        subspace: Subspace,
        x: np.ndarray,
        labels: np.ndarray,
        targets: Tensor,
        *,
        n: int,
        delta: float,
        device: torch.device,
        key: str,
    ) -> None:
        self.subspace, self.x, self.labels, self.targets = subspace.to(device), x, labels, targets
        self.n, self.delta, self.device, self.key = n, delta, device, key
        self.dim = subspace.spec.dim
        self._metric: tuple[Tensor, lattice.Metric] | None = None

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.x, self.targets, self.device)

    def logits(self, z: Tensor, x: Tensor) -> Tensor:
        with low_precision(self.device, self.subspace.projector.size >= 4096):
            return self.subspace(z, x).float()

    def errors(self, candidates: Sequence[Tensor]) -> list[float]:
        """The fraction of the examples that each vector of coordinates gets wrong."""
        bodies = (self.subspace.body_at(z.to(self.device)) for z in candidates)
        return [float(evaluation.predict(body, self.x, self.device).wrong(self.labels).mean()) for body in bodies]

    def price(self, error: float, loss: float) -> float:
        return objective.price_of_a_nat(error, loss, self.dim, self.n, self.delta)

    def metric(self, z: Tensor, decay: float) -> lattice.Metric:
        """How much the objective minds a change of coordinates near its minimum z. The latest is remembered."""
        if self._metric is None or not torch.equal(self._metric[0], z):
            self._metric = z, self._factors(z.to(self.device), decay)
        return self._metric[1]

    def _factors(self, z: Tensor, decay: float) -> lattice.Metric:
        """From the Fisher matrix, as the covariance of gradients under labels that the model draws itself."""
        width = self.dim if self.dim <= FULL_CURVATURE else _BLOCK
        parts = [slice(start, start + width) for start in range(0, self.dim, width)]
        sums = [z.new_zeros(len(z[part]), len(z[part])) for part in parts]
        generator, rounds = torch.Generator().manual_seed(0), math.ceil(5 * width / 256)
        z = z.clone().requires_grad_()
        for _ in progress.track(range(rounds), "Measuring curvature"):
            rows = torch.randint(len(self.x), (256 * _MICROBATCH,), generator=generator)
            draws = -torch.rand(256, _MICROBATCH, 1, generator=generator).to(self.device)
            gradients = []
            for batch, draw in zip(self.batches.split(rows, _MICROBATCH), draws, strict=True):
                x, targets = self.batches.take(*batch)
                logits = self.logits(z, x)
                with torch.no_grad():
                    p = logits.softmax(dim=1)
                    drawn = (p.cumsum(dim=1) + draw < 0).sum(dim=1, keepdim=True).clamp(max=p.shape[1] - 1)
                    weights = 1 - self.power * objective.surrogate(logits, targets, self.power)
                    direction = p.scatter_add(1, drawn, -torch.ones_like(draw)) * weights.sqrt()[:, None]
                gradients.append(torch.autograd.grad(logits, z, direction)[0])
            stacked = torch.stack(gradients)
            for total, part in zip(sums, parts, strict=True):
                total.addmm_(stacked[:, part].T, stacked[:, part], alpha=1 / (rounds * len(rows)))
        return [(part, lattice.factorise(total.cpu(), decay)) for part, total in zip(parts, sums, strict=True)]
