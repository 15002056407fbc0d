"""TRAINQUANTIZE: from trained coordinates to symbols and a codebook. The best candidate on the bound is kept."""

import math
from dataclasses import dataclass

import torch

from pacbound.core import message
from pacbound.core.message import Quantized
from pacbound.settings import Settings
from pacbound.training import codebook, distributed, lattice, objective
from pacbound.training.checkpoints import Checkpoints, digest
from pacbound.training.coordinates import Trained
from pacbound.training.descent import Schedule
from pacbound.training.effort import EFFORTS, default_epochs
from pacbound.training.problem import Problem

DEFAULT_LEVELS = 7
# The peak learning rate under straight-through gradients, in deviations of a coordinate.
_LR = 0.01


@dataclass(frozen=True)
class Rounded:
    quantized: Quantized
    # The bound as training estimates it, for comparing candidates.
    score: float


def train_quantized(problem: Problem, trained: Trained, settings: Settings, checkpoints: Checkpoints) -> Rounded:
    spec = problem.subspace.spec
    choices = ("quantizer", "levels", "step", "quant_epochs", "effort", "batch_size", "rate_weight")
    key = digest(trained.key, [getattr(settings, name) for name in choices])
    if saved := checkpoints.load(key):
        return Rounded(message.decode(saved["message"], len(spec.charged)).quantized, saved["score"])
    if settings.quantizer == "lattice":
        best = distributed.from_leader(lambda: _round_to_lattice(problem, trained, settings))
        if settings.quant_epochs:
            z, levels = torch.from_numpy(best.quantized.coordinates), torch.tensor(best.quantized.codebook.values)
            best = _refine(problem, z, levels.float(), settings, checkpoints, key, best)
    else:
        start = codebook.uniform_start if settings.quantizer == "uniform" else codebook.kmeans_start
        z = trained.z
        levels = distributed.from_leader(lambda: start(z, settings.levels or DEFAULT_LEVELS))
        best = _refine(problem, z, levels, settings, checkpoints, key, _best(problem, [codebook.to_table(z, levels)]))
    best = distributed.from_leader(lambda: best)
    checkpoints.save(key, {"message": message.encode(spec, best.quantized), "score": best.score})
    return best


def _round_to_lattice(problem: Problem, trained: Trained, settings: Settings) -> Rounded:
    metric, width = problem.metric(trained.z, trained.decay), EFFORTS[settings.effort].width
    count = 16 if problem.scale_free else 2
    return _best(
        problem,
        lattice.round_to_grid(trained.z, metric, settings.step or problem.step, width, count, problem.scale_free),
    )


def _refine(
    problem: Problem,
    z: torch.Tensor,
    levels: torch.Tensor,
    settings: Settings,
    checkpoints: Checkpoints,
    key: str,
    start: Rounded,
) -> Rounded:
    epochs = settings.quant_epochs
    if epochs is None:
        epochs = math.ceil((settings.epochs or default_epochs(settings, len(problem.x))) / 2)
    if not epochs:
        return start
    schedule = Schedule(
        epochs, _LR * max(float(z.square().mean().sqrt()), 1e-3), settings.batch_size, settings.seed + 1
    )
    rate_weight = 1.0 if settings.rate_weight is None else settings.rate_weight
    refined = codebook.train_together(problem, z, levels, schedule, rate_weight, checkpoints, digest(key, schedule))
    return min(start, _best(problem, [refined]), key=lambda rounded: rounded.score)


def _best(problem: Problem, candidates: list[Quantized]) -> Rounded:
    errors = problem.errors([torch.from_numpy(candidate.coordinates) for candidate in candidates])
    lengths = (len(message.encode(problem.subspace.spec, candidate)) for candidate in candidates)
    scores = [objective.estimated_bound(*pair, problem.n, problem.delta) for pair in zip(errors, lengths, strict=True)]
    return Rounded(candidates[scores.index(min(scores))], min(scores))
