"""Theorems 1 to 4 for a classifier that has a discrete bottleneck, and what noise at that bottleneck does to it."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from pacbound.analysis import discrete
from pacbound.analysis.discrete import Constants
from pacbound.analysis.records import BottleneckDiagnostics, UnderNoise
from pacbound.format import evaluation
from pacbound.format.data.task import UNKNOWN, Task
from pacbound.format.layers.bottleneck import Usage
from pacbound.format.layers.codes import NearestCodes
from pacbound.format.priors.bottleneck import CellTable
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError
from pacbound.training.traffic import Traffic

# Deviations of the noise, as multiples of the root mean square of what enters the bottleneck.
NOISE = (0.0, 0.03, 0.1, 0.3, 1.0)
_EXAMPLES, _GRADIENT_EXAMPLES, _BATCH = 1024, 256, 64
_CPU = torch.device("cpu")


def has_bottleneck(classifier: nn.Module) -> bool:
    return any(isinstance(layer, NearestCodes) for layer in classifier.modules())


def diagnose(classifier: nn.Module, task: Task, delta: float, constants: dict[str, float]) -> BottleneckDiagnostics:
    """Of the classifier's first bottleneck, on the CPU. `classifier` is not changed."""
    if not has_bottleneck(classifier):
        raise InputError(
            "This classifier has no discrete bottleneck. "
            "Compute one with --bottleneck, --model rim or --model transformer."
        )
    known = np.flatnonzero(task.train.y != UNKNOWN)
    rows = known[Stream(0, "bottleneck sample").sample(len(known), _EXAMPLES)]
    x, y = task.train.x[rows], task.train.y[rows]
    discretized = copy.deepcopy(classifier).cpu().eval()
    continuous, layer = _without_discretization(discretized), _first(discretized)

    # A sample of rows in their stored order may be sorted by class, so the estimates take theirs at random.
    few = Stream(0, "bottleneck gradients").permutation(len(x))[:_GRADIENT_EXAMPLES]
    estimates = _estimate(continuous, evaluation.as_input(x[few]), torch.from_numpy(y[few]))
    used = Constants.of(estimates | constants)
    n, classes, features = len(task.train), len(task.info.classes), layer.features
    gaps = (
        discrete.theorem_one(layer.levels, layer.groups, n, delta, used),
        discrete.theorem_two(features, n, delta, used),
        discrete.theorem_three(features, layer.levels, layer.groups, classes, n, delta, used),
        discrete.theorem_four(features, classes, n, delta, used),
    )

    _, clean = _with_noise(discretized, x, y, 0)
    signal, usage, sensitivity = float(clean.square().mean().sqrt()), Usage.of(layer, clean), []
    for noise in NOISE:
        error, noisy = _with_noise(discretized, x, y, noise * signal)
        sensitivity.append(
            UnderNoise(
                noise=noise,
                codes_changed=float((layer.assign(noisy) != layer.assign(clean)).float().mean()),
                error_discretized=error,
                error_continuous=_with_noise(continuous, x, y, noise * signal)[0],
            )
        )
    return BottleneckDiagnostics(
        features=features,
        levels=layer.levels,
        groups=layer.groups,
        examples=len(x),
        vectors_per_example=len(clean) / len(x),
        codes_used=layer.levels - len(usage.dead),
        perplexity=usage.perplexity,
        constants=used,
        given=tuple(constants),
        gaps=tuple(gap if math.isfinite(gap) else None for gap in gaps),
        sensitivity=tuple(sensitivity),
    )


def _first(classifier: nn.Module) -> NearestCodes:
    return next(layer for layer in classifier.modules() if isinstance(layer, NearestCodes))


def _without_discretization(classifier: nn.Module) -> nn.Module:
    """A copy whose first bottleneck passes its input on. A table gives way to the linear head it was fitted under."""
    holder = nn.Sequential(copy.deepcopy(classifier))
    layer = _first(holder)
    layer.register_forward_hook(lambda _, given, output: given[0])
    for name, module in list(holder.named_modules()):
        if isinstance(module, CellTable):
            holder.set_submodule(name, module.with_linear_head())
    return holder


@contextmanager
def _noise_at(layer: NearestCodes, deviation: float) -> Iterator[None]:
    stream = Stream(0, "bottleneck noise")
    with layer.register_forward_pre_hook(
        lambda _, given: given[0] + deviation * torch.from_numpy(stream.normal(*given[0].shape)).to(given[0])
    ):
        yield


def _with_noise(classifier: nn.Module, x: np.ndarray, y: np.ndarray, deviation: float) -> tuple[float, Tensor]:
    """The error, and the vectors that entered the bottleneck. Every call draws the same noise."""
    layer = _first(classifier)
    with _noise_at(layer, deviation), Traffic(layer) as traffic:
        error = float(evaluation.predict(classifier, x, _CPU).wrong(y).mean())
    return error, traffic.take()[layer]


def _estimate(continuous: nn.Module, x: Tensor, y: Tensor) -> dict[str, float]:
    """Norms and slopes at this classifier and these examples, for the loss J = 1 - p(label), which is at most 1."""
    layer = _first(continuous)
    weights = [p.requires_grad_() for p in continuous.parameters() if p.is_floating_point()]
    slopes: list[float] = []
    entered: list[Tensor] = []
    upstream: list[Tensor] = []
    radius, halves = 0.0, [torch.zeros(()), torch.zeros(())]

    def watch(_: nn.Module, given: tuple[Tensor]) -> Tensor:
        # With no parameter before the bottleneck, its input would have no gradient.
        entered.append(given[0] + torch.zeros((), requires_grad=True))
        return entered[-1]

    with torch.enable_grad(), layer.register_forward_pre_hook(watch):
        batches = torch.arange(len(x)).tensor_split(2 * math.ceil(len(x) / (2 * _BATCH)))
        for index, rows in enumerate(batch for batch in batches if len(batch)):
            entered.clear()
            loss = (1 - continuous(x[rows]).softmax(dim=1).gather(1, y[rows, None])).sum()
            if not entered:
                raise InputError("The classifier never calls its first bottleneck. Take that out of the model.")
            if not index:
                reached = torch.autograd.grad(entered[-1].sum(), weights, retain_graph=True, allow_unused=True)
                upstream = [p for p, gradient in zip(weights, reached, strict=True) if gradient is not None]
            gradients = torch.autograd.grad(loss, [*entered, *upstream], materialize_grads=True)
            slopes += [float(gradient.norm(dim=-1).max()) for gradient in gradients[: len(entered)]]
            radius = max(radius, *(float(h.detach().norm(dim=-1).max()) for h in entered))
            flat = torch.cat([torch.zeros(0), *(gradient.flatten() for gradient in gradients[len(entered) :])])
            halves[index % 2] = halves[index % 2] + flat * 2 / len(x)
    return {
        "alpha": 1,
        "radius": radius,
        "lipschitz": max(slopes),
        "parameters": sum(p.numel() for p in upstream),
        "parameter_radius": math.hypot(*(float(p.detach().norm()) for p in upstream)),
        "codebook_radius": float(layer.codebook.detach().norm()),
        # One half of the examples stands for the distribution, and the other for the sample.
        "parameter_lipschitz": float((halves[0] - halves[1]).norm()),
        "rho": 2,
    }
