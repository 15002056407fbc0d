"""A linear head on fixed features. They are projected once, and then whole-batch methods are quickest."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import cast

import torch
from torch import Tensor

from pacbound.format.projectors.projectors import KronHead
from pacbound.format.support import kernels
from pacbound.training import beam, objective
from pacbound.training.head import curvature, lbfgs
from pacbound.training.problem import Problem

# How many logits are held at once.
_LOGITS = 1 << 21
_DOUBTFUL = 3000
# decay |z|^2 at the best bound, in nats for each coordinate.
_RATE = 0.27


class HeadProblem(Problem):
    """`x` is on the device, and holds the features already multiplied by the projector's right factor."""

    power = 0.7
    _metric: tuple[Tensor, beam.Metric] | None = None

    @property
    def projector(self) -> KronHead:
        return cast(KronHead, self.subspace.projector)

    def logits(self, z: Tensor, x: Tensor) -> Tensor:
        return x @ self.projector.matrix(z).T

    @cached_property
    def _labels(self) -> Tensor:
        return torch.tensor(self.labels, device=self.device)

    def errors(self, candidates: Sequence[Tensor]) -> list[float]:
        return (self._wrong(torch.stack(list(candidates)).to(self.device), self.x, self._labels) / len(self.x)).tolist()

    def rough_errors(self, candidates: Tensor) -> Tensor:
        """For many candidates that are all near the first. They are compared only where that one is least sure."""
        top = torch.cat([self.logits(candidates[0], x).topk(2).values for x, _ in self._chunks(self._labels)])
        rows = (top[:, 0] - top[:, 1]).topk(min(len(top), _DOUBTFUL), largest=False, sorted=False).indices
        wrong = self._wrong(candidates, self.x[rows], self._labels[rows])
        return (wrong - wrong[0] + self._wrong(candidates[:1], self.x, self._labels)) / len(self.x)

    @torch.no_grad()
    def _wrong(self, candidates: Tensor, x: Tensor, labels: Tensor) -> Tensor:
        weights = self.projector.matrix(candidates).flatten(0, 1)
        wrong, size = torch.zeros(len(candidates), device=self.device), max(64, _LOGITS // len(weights))
        for part, right in zip(x.split(size), labels.split(size), strict=True):
            chosen = kernels.linear(part, weights).view(len(part), len(candidates), -1).argmax(dim=2)
            wrong += (chosen != right[:, None]).sum(dim=0)
        return wrong

    def fit(self, rate_weight: float, iterations: int) -> tuple[Tensor, float]:
        """Coordinates, and the weight decay that the bound asks for at those coordinates."""
        sample = self.x[:: max(1, len(self.x) // 5000)]
        moments = sample.T @ sample / len(sample)
        decay = 0.3 * max(float(moments.trace()), 1e-12) / self.n
        z = self.x.new_zeros(len(moments) * self.projector.left.shape[1])
        # Examples along the last axis: the products and the softmax vectorise over them, not over a few classes.
        chunks = self._chunks(self.batches.targets)
        data = [(x.T.contiguous(), targets.movedim(0, -1)[None]) for x, targets in chunks]
        # The first round is convex. Each moves the decay toward the fixed point of the bound's own trade-off.
        for power, share in ((0.05, 0.25), (self.power, 0.25), (self.power, 0.25), (self.power, 0.0)):
            root = decay**0.5 * beam.factorise(0.1 / len(self.projector.left) ** 0.5 * moments, decay)
            z, loss = self._minimise(
                partial(_loss, data, power), z, root, decay, math.ceil(iterations * (share or 0.5))
            )
            if share:
                price = self.price(self.errors([z[: self.dim]])[0], loss)
                wanted = rate_weight * _RATE * price * self.dim / max(float(z.square().sum()), 1e-12)
                decay = min(max(wanted, decay / 4), decay * 4)
        return z[: self.dim].cpu(), decay

    def _minimise(
        self, loss_of: Callable[[Tensor], tuple[Tensor, Tensor]], z: Tensor, root: Tensor, decay: float, steps: int
    ) -> tuple[Tensor, float]:
        """L-BFGS on `root` times z, where the curvature is about root^T root. Returns z and its loss.

        `z` is padded to a whole matrix, and its padding is held at zero.
        """
        left, padding = self.projector.left, (torch.arange(len(z), device=z.device) >= self.dim).view(len(root), -1)
        inverse = torch.linalg.solve_triangular(root, torch.eye(len(root), device=z.device), upper=True)

        def evaluate(u: Tensor) -> tuple[Tensor, Tensor]:
            z = inverse @ u.view(padding.shape)
            loss, slope = loss_of(left @ z.masked_fill(padding, 0).T)
            gradient = (slope.T @ left).masked_fill_(padding, 0).add_(z, alpha=decay)
            return loss.add(z.square().sum(), alpha=decay / 2), (inverse.T @ gradient).flatten()

        u, value = lbfgs.minimise(evaluate, (root @ z.view(padding.shape)).flatten(), steps)
        z = inverse @ u.view(padding.shape)
        return z.masked_fill(padding, 0).flatten(), float(value - decay / 2 * z.square().sum())

    def _chunks(self, targets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        size = max(64, _LOGITS // len(self.projector.left))
        return zip(self.x.split(size), targets.split(size), strict=True)

    def metric(self, z: Tensor, decay: float) -> beam.Metric:
        """How much the objective minds a change of coordinates near its minimum z. The latest is remembered."""
        if self._metric is None or not torch.equal(self._metric[0], z):
            at, basis = z.to(self.device), self.projector.left
            traces = [self._trace(at, *chunk) for chunk in self._chunks(self.batches.targets)]
            drawn, shares = curvature.draw_examples(torch.cat(traces))
            x = self.x[drawn]
            self._metric = z, curvature.head_metric(x, self.logits(at, x), shares, basis, self.dim, decay)
        return self._metric[1]

    def _trace(self, z: Tensor, x: Tensor, targets: Tensor) -> Tensor:
        logits = self.logits(z, x)
        weights = 1 - self.power * objective.surrogate(logits, targets, self.power)
        return ((1 - logits.softmax(dim=1).square().sum(dim=1)) * weights).clamp(min=0)


@torch.no_grad()
def _loss(data: list[tuple[Tensor, Tensor]], power: float, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The mean loss over chunks of (features, examples), and its gradient. Autograd's own products are slower."""
    loss, gradient, count = weights.new_zeros(()), torch.zeros_like(weights), sum(x.shape[1] for x, _ in data)
    for x, targets in data:
        logits = kernels.linear(weights, x.T).requires_grad_()
        with torch.enable_grad():
            part = objective.surrogate(logits[None], targets, power).sum() / count
        loss += part
        gradient += kernels.linear(x, torch.autograd.grad(part, logits)[0]).T
    return loss, gradient
