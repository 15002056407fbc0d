"""Chooses whatever the user left out, by climbing on the bound.

This is free: a search only influences the message, and the bound holds for all messages at once.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pacbound.format.data.task import Task
from pacbound.format.messages.message import MODELS, STEPS_PER_OCTAVE
from pacbound.format.models import builtin
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.settings import MAX_DIM, Settings
from pacbound.training import objective
from pacbound.training.effort import EFFORTS
from pacbound.training.experiment import Experiment
from pacbound.training.network.coordinates import train_in_subspace
from pacbound.training.quantizers.base import DEFAULT_LEVELS, lattice_step, rounding_excess, train_quantized
from pacbound.training.runtime.checkpoints import digest

_PILOT_EXAMPLES = 8000
_PILOT_STEPS = 600
# A network's coordinate costs about this many times a head's.
_NETWORK_RATE = 1.7
# A model is searched further only if its first forecast is within this factor of the best.
_CONTENDER = 1.25
# A network is rounded again if that cost this many times what it should.
_TOO_COARSE = 2
_TUNABLE = ("quantizer", "levels", "step", "effort", "epochs", "quant_epochs", "lr", "batch_size", "rate_weight")

Score = Callable[[Settings], float]
# The settings one step down (-1) or up (+1) an axis.
Axis = Callable[[Settings, int], Settings]


@dataclass(frozen=True)
class _Search:
    experiment: Experiment
    # As the user gave them: only what is None here may change.
    given: Settings

    def start(self) -> Settings:
        given = self.given
        quantizer = given.quantizer or ("kmeans" if given.levels else "lattice")
        levels = given.levels if quantizer == "lattice" else given.levels or DEFAULT_LEVELS
        start = given.but(quantizer=quantizer, levels=levels)
        if not self.experiment.prior.build and "size" in MODELS[given.model]:
            small = given.effort == "quick" and (given.dim or 0) <= self.experiment.capacity(start).largest
            start = start.but(model_options={"size": int(not small)} | given.model_options)
        # A prior that keeps its own last layer has little left to learn.
        dim = _first_dim(self.experiment.task) // (16 if self.experiment.prior.options.get("kept") else 1)
        room = self.experiment.capacity(start)
        start = start.but(dim=given.dim or room.fit(dim if room.head else round(dim / _NETWORK_RATE)))
        start = start.but(model_options=self._best_options(start))
        if not room.head and given.dim is None:
            start = _climb(start, self._dim_axis(1.5), 2 * EFFORTS[given.effort].moves, self.forecast)
        return start

    def forecast(self, settings: Settings) -> float:
        """A head trains in a second, and gives its real bound. A network's is guessed from a short training."""
        if self.experiment.capacity(settings).head:
            return score(self.experiment, settings)
        seen = _PILOT_STEPS * settings.batch_size
        pilot, epochs = self.experiment.pilot(seen), min(20, math.ceil(seen / len(self.experiment.examples)))
        problem = pilot.problem(settings)
        error = problem.errors([train_in_subspace(problem, settings.but(epochs=epochs), pilot.checkpoints).z])[0]
        bits = objective.expected_bits(problem.dim) * _NETWORK_RATE
        return objective.estimated_bound(error, bits, problem.n, problem.delta)

    def finish(self, settings: Settings) -> Settings:
        moves, head = EFFORTS[self.given.effort].moves, self.experiment.capacity(settings).head

        def measure(trial: Settings) -> float:
            return score(self.experiment, trial)

        if head:
            for axis in 2 * self._head_axes(settings):
                settings = _climb(settings, axis, moves, measure)
        # The quantizer comes last, since until then its step follows the rest by itself.
        if settings.quantizer != "lattice":
            moves = 0 if self.given.levels else moves if head else moves // 4
            return _climb(settings, _more_levels, moves, measure)
        if self.given.step or not moves or not (steps := self._other_steps(settings, moves)):
            return settings
        return min([settings, *(settings.but(step=round(step, 3)) for step in steps)], key=measure)

    def _other_steps(self, settings: Settings, moves: int) -> list[float]:
        """Each rounding is partly luck, so a range of steps is tried instead of being climbed."""
        problem, checkpoints = self.experiment.problem(settings), self.experiment.checkpoints
        trained = train_in_subspace(problem, settings, checkpoints)
        step = lattice_step(problem, trained, settings)
        if self.experiment.capacity(settings).head:
            return [step * 2 ** (k / STEPS_PER_OCTAVE) for k in range(-moves, moves + 1) if k]
        # A network's rounding is slow, and is repeated only where its curvature was plainly underestimated.
        rounded = train_quantized(problem, trained, settings.but(levels=None), checkpoints)
        finer = (excess := rounding_excess(problem, trained, rounded)) > _TOO_COARSE
        centre, reach = step / math.sqrt(min(excess, 16)) if finer else step, moves // 4
        return [centre * 2 ** (3 * k / STEPS_PER_OCTAVE) for k in range(-reach, reach + 1) if k or finer]

    def _head_axes(self, settings: Settings) -> list[Axis]:
        given = self.given
        # A part of the data tells a symmetric dataset from an asymmetric one, but not the degrees between.
        mirrors = "mirror" in settings.model_options and "mirror" not in given.model_options
        axes = (
            (_more_mirror, mirrors),
            (self._dim_axis(1.3), not given.dim),
            (_dearer_bits, given.rate_weight is None),
        )
        return [axis for axis, is_open in axes if is_open]

    def _best_options(self, settings: Settings) -> dict[str, int]:
        """The options say what symmetries the images have, which a head on a part of them shows for any model."""
        names = () if self.experiment.prior.build or settings.effort == "quick" else MODELS[settings.model]
        chosen, pilot = settings.model_options, self.experiment.pilot(_PILOT_EXAMPLES)
        trial = Settings.of(model="scattering", quantizer="lattice", delta=settings.delta, seed=settings.seed)

        def measure(options: dict[str, int]) -> float:
            stem = trial.but(model_options={"size": 0} | options)
            return score(pilot, stem.but(dim=self.experiment.capacity(stem).fit(_first_dim(self.experiment.task))))

        for name in (name for name in names if name not in chosen):
            chosen = min((chosen | {name: value} for value in range(builtin.OPTION_VALUES[name])), key=measure)
        return chosen

    def _dim_axis(self, ratio: float) -> Axis:
        def move(settings: Settings, sign: int) -> Settings:
            assert settings.dim
            room = self.experiment.capacity(settings)
            wanted = settings.dim + sign * max(room.multiple, round(abs(settings.dim * (ratio**sign - 1))))
            return settings.but(dim=room.fit(min(wanted, MAX_DIM)))

        return move


def _more_mirror(settings: Settings, sign: int) -> Settings:
    value = min(max(settings.model_options["mirror"] + sign, 0), builtin.OPTION_VALUES["mirror"] - 1)
    return settings.but(model_options=settings.model_options | {"mirror": value})


def _dearer_bits(settings: Settings, sign: int) -> Settings:
    return settings.but(rate_weight=round((settings.rate_weight or 1) * 1.35**sign, 2))


def _more_levels(settings: Settings, sign: int) -> Settings:
    return settings.but(levels=max(3, (settings.levels or 0) + 2 * sign))


def complete(experiment: Experiment, settings: Settings) -> Settings:
    """Settings with a model, a dimension and a quantizer. What was trained on the way stays in the checkpoints."""
    _check(experiment, settings)
    searches = [_Search(experiment, settings.but(model=model)) for model in _models(experiment, settings)]
    entries = [(search, search.start()) for search in searches]
    # Of several models, those too small for the user's dimension drop out. If all are, the first says so.
    entries = [(search, s) for search, s in entries if (s.dim or 0) <= experiment.capacity(s).largest] or entries[:1]
    if len(entries) > 1:
        forecasts = [search.forecast(start) for search, start in entries]
        entries = [
            entry for entry, value in zip(entries, forecasts, strict=True) if value <= _CONTENDER * min(forecasts)
        ]
    found = [search.finish(start) for search, start in entries]
    return found[0] if len(found) == 1 else min(found, key=lambda candidate: score(experiment, candidate))


def score(experiment: Experiment, settings: Settings) -> float:
    """The bound that these settings reach, as training estimates it."""
    key = digest(experiment.key(settings), settings.model_dump(include=set(_TUNABLE)))
    if not (saved := experiment.checkpoints.load(key)):
        problem = experiment.problem(settings)
        trained = train_in_subspace(problem, settings, experiment.checkpoints)
        experiment.checkpoints.save(
            key, saved := {"score": train_quantized(problem, trained, settings, experiment.checkpoints).score}
        )
        log.debug("%s: about %.2f%%", describe(settings), 100 * saved["score"])
    return saved["score"]


def describe(settings: Settings) -> dict[str, Any]:
    """How a message was found."""
    return settings.model_dump(mode="json", include=set(_TUNABLE), exclude_none=True)


def _models(experiment: Experiment, settings: Settings) -> Iterable[Any]:
    if settings.model is not None or experiment.prior.build:
        return [settings.model]
    info = experiment.task.info
    if settings.projector == "conv-filters":
        return ["cnn"]
    if len(info.input_shape) == 3:
        # Wavelets look for structure among neighbouring pixels, which not every array has.
        return ["scattering"] if settings.effort == "quick" or settings.model_options else ["scattering", "linear"]
    heads = ["linear", "additive"] if len(info.input_shape) == 1 else ["linear"]
    return heads if settings.effort == "quick" else [*heads, "mlp"]


def _check(experiment: Experiment, settings: Settings) -> None:
    if settings.step and settings.quantizer != "lattice" and (settings.levels or settings.quantizer):
        raise InputError("--step belongs to --quantizer lattice, and --levels to kmeans and uniform. Give one of them.")
    for model in _models(experiment, settings):
        known = () if experiment.prior.build else MODELS[model]
        if unknown := set(settings.model_options) - set(known):
            raise InputError(
                f"{experiment.prior.name or model} has no option {min(unknown)!r}. It has: {', '.join(known) or 'none'}."
            )


def _first_dim(task: Task) -> int:
    """The best messages grow more slowly than the examples and the classes do."""
    return min(round(0.8 * (len(task.train) * (len(task.info.classes) - 1)) ** 0.58), MAX_DIM)


def _climb(settings: Settings, axis: Axis, moves: int, measure: Score) -> Settings:
    """Go up the axis for as long as that helps, or else down."""
    if not moves:
        return settings
    best, start = measure(settings), settings
    for sign in (1, -1):
        for _ in range(moves):
            trial = axis(settings, sign)
            if (value := measure(trial)) >= best:
                break
            settings, best = trial, value
        if settings is not start:
            break
    return settings
