"""TRAINQUANTIZE: from trained coordinates to symbols and a codebook. The best candidate on the bound is kept."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pacbound.format.messages import message
from pacbound.format.messages.message import Quantized
from pacbound.settings import Settings
from pacbound.training import beam, objective
from pacbound.training.effort import EFFORTS, epochs_for
from pacbound.training.head.problem import HeadProblem
from pacbound.training.network.coordinates import Trained, learning_rate, rate_weight
from pacbound.training.network.progressive import Rounding, round_progressively
from pacbound.training.problem import Problem
from pacbound.training.quantizers import codebook
from pacbound.training.runtime import distributed, turns
from pacbound.training.runtime.checkpoints import Checkpoints, digest
from pacbound.training.runtime.descent import Schedule

DEFAULT_LEVELS = 7
# The peak learning rate under straight-through gradients, in deviations of a coordinate.
_LR = 0.015
# While a network is being rounded, as a share of its learning rate in training.
_ROUNDING_PACE = 0.6
# A quarter of the beam's ends are compared roughly, up to this many coordinates in all, and the best few exactly.
_SHORTLIST_VALUES, _FINALISTS = 1 << 21, 4


@dataclass(frozen=True)
class Rounded:
    quantized: Quantized
    # The bound as training estimates it, for comparing candidates.
    score: float


def train_quantized(problem: Problem, trained: Trained, settings: Settings, checkpoints: Checkpoints) -> Rounded:
    header = problem.subspace.header
    choices = ("quantizer", "levels", "step", "quant_epochs", "effort", "batch_size")
    key = digest(trained.key, [getattr(settings, name) for name in choices])
    with turns.alone(key):
        if saved := checkpoints.load(key):
            return Rounded(message.decode(saved["message"], len(header.facts)).quantized, saved["score"])
        method = _lattice if settings.quantizer == "lattice" and not settings.levels else _codebook
        found = method(problem, trained, settings, checkpoints, digest(key, "unfinished"))
        best = distributed.from_leader(lambda: found)
        checkpoints.save(key, {"message": message.encode(header, best.quantized), "score": best.score})
        checkpoints.discard(digest(key, "unfinished"))
        return best


def lattice_step(problem: Problem, trained: Trained, settings: Settings) -> float:
    """Rounding adds about step^2 R_ii^2 / 24 to the objective for each coordinate, with R the metric's factor, and
    saves ln(step). So a head's best step goes as 1 / R_ii. A network, which is trained again as it is rounded,
    minds less. The constants are measured."""
    if settings.step:
        return settings.step
    if isinstance(problem, HeadProblem):
        constant, power, factors = 5.6, 0.5, [factor for _, factor in problem.metric(trained.z, trained.decay)]
    else:
        rounding = Rounding(problem, trained, settings)
        constant, power, factors = 2.9, 0.3, list(rounding.metric(rounding.scale))
    stiffness = float(torch.cat([factor.diagonal() for factor in factors]).square().mean())
    return max(round(constant / stiffness**power, 2), 0.05)


def rounding_excess(problem: Problem, trained: Trained, rounded: Rounded) -> float:
    """What rounding cost the bound in errors, over what it costs at the best step.

    That cost grows as step^2 and the length falls as d ln(step), so at the best step it equals d / 2 nats of message.
    """
    bits = len(message.encode(problem.subspace.header, rounded.quantized))
    error = distributed.from_leader(lambda: problem.errors([trained.z])[0])
    unrounded, longer = (
        objective.estimated_bound(error, length, problem.n, problem.delta)
        for length in (bits, bits + problem.dim / 2 / math.log(2))
    )
    return (rounded.score - unrounded) / max(longer - unrounded, 1e-9)


def _lattice(problem: Problem, trained: Trained, settings: Settings, checkpoints: Checkpoints, key: str) -> Rounded:
    step = lattice_step(problem, trained, settings)
    if not isinstance(problem, HeadProblem):
        schedule = _schedule(problem, settings, _ROUNDING_PACE * learning_rate(problem, settings), share=1.0)
        return _best(problem, [round_progressively(problem, trained, step, schedule, settings, checkpoints, key)])
    metric, size = problem.metric(trained.z, trained.decay), beam.step_size(trained.z, step)[1]
    width = EFFORTS[settings.effort].width
    count = max(_FINALISTS, min(width // 4, _SHORTLIST_VALUES // problem.dim))
    points = beam.nearby_points(trained.z.to(problem.device) / size, metric, width, count)
    errors, lengths = problem.rough_errors(points), beam.rough_bits(points)
    worth = objective.errors_per_nat(float(errors[0]), problem.dim, problem.n, problem.delta) * math.log(2)
    finalists = points[(errors + worth * lengths).topk(_FINALISTS, largest=False).indices].numpy(force=True)
    # Scaling a head's weights changes no prediction, so the step that is sent is 1, which is the cheapest.
    return _best(problem, [beam.on_grid(point, exponent=0) for point in finalists])


def _codebook(problem: Problem, trained: Trained, settings: Settings, checkpoints: Checkpoints, key: str) -> Rounded:
    head, points = isinstance(problem, HeadProblem), [trained.z]
    # For a head, rounding first costs a moment and is much the better start.
    if settings.quantizer == "lattice" or (settings.quantizer == "kmeans" and head):
        rounded = train_quantized(problem, trained, settings.but(quantizer="lattice", levels=None), checkpoints)
        # A head's step was left out of its message, and its loss needs it back.
        size = beam.step_size(trained.z, lattice_step(problem, trained, settings))[1] if head else 1
        points.append(size * torch.from_numpy(rounded.quantized.coordinates))
    start = codebook.uniform_start if settings.quantizer == "uniform" else codebook.kmeans_start

    def best_start() -> tuple[Rounded, Tensor, Tensor]:
        starts = [(z, start(z, settings.levels or DEFAULT_LEVELS)) for z in points]
        return min(((_best(problem, [codebook.to_table(*s)]), *s) for s in starts), key=lambda found: found[0].score)

    before, z, levels = distributed.from_leader(best_start)
    schedule = _schedule(problem, settings, _LR * max(float(z.square().mean().sqrt()), 1e-3), share=0.5)
    if not schedule.epochs:
        return before
    # A short run needs longer steps to move a coordinate to another level at all.
    steps = schedule.epochs * len(problem.x) / schedule.batch_size
    schedule = replace(schedule, lr=schedule.lr * min(max(math.sqrt(1000 / steps), 1), 8))
    after = codebook.train_together(problem, z, levels, schedule, rate_weight(settings), checkpoints, key)
    return min(before, _best(problem, [after]), key=lambda rounded: rounded.score)


def _schedule(problem: Problem, settings: Settings, lr: float, share: float) -> Schedule:
    """By default, quantizing gets a share of the epochs that training had."""
    epochs = settings.quant_epochs
    if epochs is None:
        # A head's own epochs are iterations of L-BFGS, which say nothing of how long minibatches need.
        budget = settings.but(effort="quick", epochs=None) if isinstance(problem, HeadProblem) else settings
        epochs = math.ceil(share * epochs_for(budget, len(problem.x)))
    return Schedule(epochs, lr, settings.batch_size, settings.seed + 1)


def _best(problem: Problem, candidates: list[Quantized]) -> Rounded:
    errors = problem.errors([torch.from_numpy(candidate.coordinates) for candidate in candidates])
    lengths = (len(message.encode(problem.subspace.header, candidate)) for candidate in candidates)
    scores = [objective.estimated_bound(*pair, problem.n, problem.delta) for pair in zip(errors, lengths, strict=True)]
    return Rounded(candidates[scores.index(min(scores))], min(scores))
