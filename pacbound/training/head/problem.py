"""A linear head on fixed features. They are projected once, and then whole-batch methods are quickest."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, cast

import torch
from torch import Tensor

from pacbound.format.layers.head import Head
from pacbound.format.messages.codebooks import Quantized
from pacbound.format.projectors.kron_head import KronHead
from pacbound.format.support import kernels
from pacbound.training import beam, objective
from pacbound.training.effort import EFFORTS, epochs_of
from pacbound.training.head import curvature, lbfgs
from pacbound.training.options import TrainingOptions
from pacbound.training.problem import Problem, Trained, stiffness, training_sample
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import digest
from pacbound.training.runtime.divergence import DivergedError
from pacbound.training.runtime.placement import run_resident
from pacbound.training.subspace import TrainableSubspace

# How many logits are held at once.
_LOGITS = 1 << 21
_DOUBTFUL, _CODEBOOK_STEPS = 3000, 2000
# decay |z|^2 at the best bound, in nats for each coordinate.
_RATE = 0.27
# A head is trained on at most this many projected numbers. Errors are always counted on every example.
_HEAD_VALUES = 1 << 27
# Nor does a small head gain from more examples than this.
_HEAD_EXAMPLES = 100_000
# A quarter of the beam's ends are compared roughly, up to this many coordinates in all, and the best few exactly.
_SHORTLIST_VALUES, FINALISTS = 1 << 21, 4


class HeadProblem(Problem):
    """`x` is on the device, and holds the features already multiplied by the projector's right factor."""

    power, rounds_quickly = 0.7, True
    _metric: tuple[Tensor, beam.Metric] | None = None

    def __init__(self, experiment: Any, subspace: TrainableSubspace, key: str) -> None:
        super().__init__(experiment, subspace, key)
        head, right, rows = cast(Head, subspace.body), self.projector.right.T, None
        if (most := min(_HEAD_VALUES // len(right), max(_HEAD_EXAMPLES, 200 * self.dim))) < len(self.x):
            rows = training_sample(len(self.x), most)
            self.labels, self.targets = self.labels[rows], self.targets[rows]
        x = run_resident(lambda x: kernels.linear(head.features(x), right), self.x, self.device, "Projecting", rows)
        self.x = x.to(self.device)

    @property
    def projector(self) -> KronHead:
        return cast(KronHead, self.subspace.projector)

    def logits(self, z: Tensor, x: Tensor) -> Tensor:
        return x @ self.projector.matrix(z).T

    @cached_property
    def _labels(self) -> Tensor:
        return torch.tensor(self.labels, device=self.device)

    def mean_losses(self, candidates: Sequence[Tensor], share: float) -> list[float]:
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

    def train(self, options: TrainingOptions) -> Trained:
        # An iteration of L-BFGS is one pass over the data.
        iterations = EFFORTS[options.effort].iterations if options.epochs is None else options.epochs
        if not (saved := self.checkpoints.load(key := digest(self.key, options))):
            z, decay, curve = distributed.from_leader(lambda: self.fit(options.price_of_bits, iterations))
            if not z.isfinite().all():
                raise DivergedError("Training diverged: its values are not finite. Look for huge values in the data.")
            self.checkpoints.save(key, saved := {"z": z, "decay": decay, "curve": curve})
        return Trained(saved["z"], saved["decay"], options, key, {"epochs": iterations, "curve": saved["curve"]})

    def lattice_step(self, trained: Trained) -> float:
        return 5.6 / stiffness(factor for _, factor in self.metric(trained.z, trained.decay)) ** 0.5

    def round_to_lattice(self, trained: Trained, step: float, epochs: int | None, key: str) -> list[Quantized]:
        metric, size = self.metric(trained.z, trained.decay), beam.step_size(trained.z, step)[1]
        width = EFFORTS[trained.options.effort].width
        count = max(FINALISTS, min(width // 4, _SHORTLIST_VALUES // self.dim))
        points = beam.nearby_points(trained.z.to(self.device) / size, metric, width, count)
        errors, lengths = self.rough_errors(points), beam.rough_bits(points)
        worth = objective.errors_per_nat(float(errors[0]), self.dim, self.n, self.delta) * math.log(2)
        finalists = points[(errors + worth * lengths).topk(FINALISTS, largest=False).indices].numpy(force=True)
        # Scaling a head's weights changes no prediction, so the step that is sent is 1, which is the cheapest.
        return [beam.on_grid(point, exponent=0) for point in finalists]

    def restored(self, quantized: Quantized, trained: Trained, step: float) -> Tensor:
        return beam.step_size(trained.z, step)[1] * torch.from_numpy(quantized.coordinates)

    def minibatch_epochs(self, options: TrainingOptions) -> int:
        """A head's own epochs are iterations of L-BFGS, which say nothing of how long minibatches need."""
        return min(60, epochs_of(_CODEBOOK_STEPS, len(self.x), options.batch_size))

    def fit(self, rate_weight: float, iterations: int) -> tuple[Tensor, float, list[float]]:
        """Coordinates, the weight decay that the bound asks for there, and the error after each round."""
        sample = self.x[:: max(1, len(self.x) // 5000)]
        moments = sample.T @ sample / len(sample)
        decay = 0.3 * max(float(moments.trace()), 1e-12) / self.n
        z = self.x.new_zeros(len(moments) * self.projector.left.shape[1])
        curve = []
        # The first round is convex. Each moves the decay toward the fixed point of the bound's own trade-off.
        for power, share in ((0.05, 0.25), (self.power, 0.25), (self.power, 0.25), (self.power, 0.0)):
            root = decay**0.5 * beam.factorise(0.1 / len(self.projector.left) ** 0.5 * moments, decay)
            z, loss = self._minimise(
                partial(_loss, self._columns, power), z, root, decay, math.ceil(iterations * (share or 0.5))
            )
            curve.append(self.errors([z[: self.dim]])[0])
            if share:
                price = self.price(curve[-1], loss)
                wanted = rate_weight * _RATE * price * self.dim / max(float(z.square().sum()), 1e-12)
                decay = min(max(wanted, decay / 4), decay * 4)
        return z[: self.dim].cpu(), decay, [round(error, 5) for error in curve]

    @cached_property
    def _columns(self) -> list[tuple[Tensor, Tensor]]:
        """Examples along the last axis: the products and the softmax vectorise over them, not over a few classes."""
        return [(x.T.contiguous(), y.movedim(0, -1)[None]) for x, y in self._chunks(self.batches.targets)]

    def refit(self, z: Tensor, decay: float, factor: Tensor, sharpness: float, steps: int) -> Tensor:
        """Train the first coordinates again, as many as `factor` has rows, with the logits times `sharpness`."""
        root, free = decay**0.5 * factor, len(factor)

        def moved(u: Tensor) -> Tensor:
            move = torch.linalg.solve_triangular(root, u[:, None], upper=True)[:, 0]
            return torch.cat([z[:free] + move, z[free:]])

        def evaluate(u: Tensor) -> tuple[Tensor, Tensor]:
            loss, slope = _loss(self._columns, self.power, sharpness * self.projector.matrix(at := moved(u)))
            gradient = (sharpness * slope.T @ self.projector.left).flatten()[:free].add(at[:free], alpha=decay)
            pulled = torch.linalg.solve_triangular(root.T, gradient[:, None], upper=False)[:, 0]
            return loss.add(at.square().sum(), alpha=decay / 2), pulled

        return moved(lbfgs.minimise(evaluate, z.new_zeros(free), steps)[0])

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
