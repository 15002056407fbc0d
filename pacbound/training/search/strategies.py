"""The search for one model. A head trains in a second, so much can be tried; a network's trials are few."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property, partial

from pacbound.format.data.task import Task
from pacbound.format.limits import MAX_DIM
from pacbound.format.messages.codebooks import STEPS_PER_OCTAVE
from pacbound.format.models import MODELS
from pacbound.format.priors.base import Seeded
from pacbound.guards.classes import as_classes
from pacbound.training import objective
from pacbound.training.effort import EFFORTS
from pacbound.training.experiment import Experiment
from pacbound.training.network.problem import EASY
from pacbound.training.options import Plan, QuantizerOptions, TrainingOptions
from pacbound.training.problem import Problem, Trained
from pacbound.training.quantizers.base import TOO_COARSE, lattice_step, quantizer_kind, rounding_excess, train_quantized
from pacbound.training.runtime.optimizers import FULL_CURVATURE
from pacbound.training.search.climbing import (
    Axis,
    climb,
    dearer_bits,
    dim_axis,
    more_levels,
    more_mirror,
    score,
    with_dim,
)

_PILOT_EXAMPLES = 8000
_PILOT_STEPS = 600
# The pilot has a smaller stem and fewer examples, so it cannot tell apart options that are within this factor.
_CLOSE = 1.1
# A network's coordinate costs about this many times a head's.
_NETWORK_RATE = 1.7
# The tree gets more from a bit than the lattice does, so it starts with cheaper bits and more coordinates.
_TREE_RATE, _TREE_WIDENING = 0.74, 1.3


class Search(ABC):
    # What a coordinate costs, over what a head's does, and the share of the moves that its quantizer gets.
    rate: float
    share_of_moves: float

    def __init__(self, experiment: Experiment, given: Plan) -> None:
        """Only what is left out of `given` may change."""
        self.experiment, self.given = experiment, given
        self.moves, self.score = EFFORTS[given.training.effort].moves, partial(score, experiment)
        # The model's options for which a part of the data showed no clear winner.
        self.undecided: set[str] = set()

    def start(self, plan: Plan) -> Plan:
        if not plan.subspace.dim:
            # A prior that keeps its own last layer has little left to learn.
            dim = _first_dim(self.experiment.task) // (16 if plan.subspace.model_options.get("kept") else 1)
            plan = with_dim(self.experiment, plan, round(dim / self.rate))
        return plan.but(model_options=self._best_options(plan))

    @abstractmethod
    def forecast(self, plan: Plan) -> float:
        """About the bound that a plan would reach."""

    def finish(self, plan: Plan) -> Plan:
        """The quantizer comes last, since until then its step follows the rest by itself."""
        searched, moves = quantizer_kind(plan.quantizing).searched, int(self.moves * self.share_of_moves)
        if not searched or getattr(self.given.quantizing, searched):
            return plan
        if searched == "levels":
            return climb(plan, more_levels, moves, self.score)
        problem = self.experiment.problem(plan.subspace)
        # Each rounding is partly luck, so a range of steps is tried instead of being climbed.
        steps = self._other_steps(problem, problem.train(plan.training), plan.quantizing, moves)
        return min([plan, *(plan.but(step=round(step, 3)) for step in steps)], key=self.score) if steps else plan

    @abstractmethod
    def _other_steps(
        self, problem: Problem, trained: Trained, options: QuantizerOptions, reach: int
    ) -> list[float]: ...

    def _best_options(self, plan: Plan) -> dict[str, int]:
        """The options say what symmetries the images have, which a head on a part of them shows for any model."""
        experiment, chosen = self.experiment, plan.subspace.model_options
        if experiment.declares_model or not self.moves:
            return chosen
        task = as_classes(experiment.task)
        task = replace(task, info=task.info.model_copy(update={"options": {}}))
        whole = (
            replace(experiment, task=task, examples=task.train)
            if "loss" in experiment.task.info.options
            else experiment
        )
        pilot = replace(whole.pilot(_PILOT_EXAMPLES), prior=Seeded(task.info))
        subspace = replace(plan.subspace, model="scattering", projector="kron-product")
        trial = Plan(subspace, TrainingOptions("normal", plan.training.batch_size), QuantizerOptions("lattice"))

        def measure(options: dict[str, int]) -> float:
            # The small stem is quicker, but with few examples it can favour other options than the model's own.
            size = options.get("size", 0) if len(experiment.examples) <= _PILOT_EXAMPLES else 0
            stem = trial.but(model_options=options | {"size": size})
            return score(pilot, with_dim(pilot, stem, _first_dim(experiment.task)))

        for name, count in MODELS[plan.subspace.model].option_values.items():
            if name not in chosen:
                scores = [measure(chosen | {name: value}) for value in range(count)]
                chosen = chosen | {name: scores.index(min(scores))}
                if sorted(scores)[1] < _CLOSE * min(scores):
                    self.undecided.add(name)
        return chosen


class HeadSearch(Search):
    rate, share_of_moves = 1, 1

    def _with_quantizer(self, plan: Plan) -> Plan:
        """The tree suits many coordinates that each matter a little, and the lattice a few that matter much."""
        given, dim = self.given.quantizing, plan.subspace.dim or 0
        # Until the rest is settled, the tree is searched without training again.
        tree = plan.but(quantizer="tree", quant_epochs=0)
        if given.quantizer or given.levels or given.step or not self.moves or dim > FULL_CURVATURE:
            return tree if given.quantizer == "tree" else plan
        tree = tree.but(rate_weight=plan.training.rate_weight or _TREE_RATE)
        wider = tree if self.given.subspace.dim else with_dim(self.experiment, tree, round(_TREE_WIDENING * dim))
        return min(plan, wider, key=self.score)

    def forecast(self, plan: Plan) -> float:
        return self.score(plan)

    def finish(self, plan: Plan) -> Plan:
        given, plan = self.given, self._with_quantizer(plan)
        axes: list[tuple[Axis, bool]] = [
            (more_mirror, "mirror" in self.undecided),
            (dim_axis(self.experiment, 1.3), not given.subspace.dim),
            (dearer_bits, given.training.rate_weight is None),
        ]
        for axis in EFFORTS[given.training.effort].rounds * [axis for axis, is_open in axes if is_open]:
            plan = climb(plan, axis, self.moves, self.score)
        return super().finish(plan.but(quant_epochs=given.quantizing.quant_epochs))

    def _other_steps(self, problem: Problem, trained: Trained, options: QuantizerOptions, reach: int) -> list[float]:
        step = lattice_step(problem, trained, options)
        return [step * 2 ** (k / STEPS_PER_OCTAVE) for k in range(-reach, reach + 1) if k]


class NetworkSearch(Search):
    rate, share_of_moves = _NETWORK_RATE, 1 / 4

    def start(self, plan: Plan) -> Plan:
        plan, moves = super().start(plan), 0 if self.given.subspace.dim else 2 * self.moves
        # On easy images, of two forecasts within 2% the larger d wins. Hard ones get theirs at the finish.
        favour = 0.05 if moves and self._undervalues_dim and self._pilot(plan)[1] <= EASY else 0

        def measure(trial: Plan) -> float:
            return self.forecast(trial) / (trial.subspace.dim or 1) ** favour

        return climb(plan, dim_axis(self.experiment, 1.5), moves, measure)

    @property
    def _undervalues_dim(self) -> bool:
        """On images, a short training cannot make use of many coordinates, and the more so the harder they are."""
        data = self.experiment.task.info
        return len(data.input_shape) > 1 and "loss" not in data.options

    def finish(self, plan: Plan) -> Plan:
        if self._pilots and self._undervalues_dim and not self.given.subspace.dim:
            widening = min(max(self._pilot(plan)[1] / EASY, 1) ** 0.3, 2)
            plan = with_dim(self.experiment, plan, round((plan.subspace.dim or 0) * widening))
        return super().finish(plan)

    def forecast(self, plan: Plan) -> float:
        return self._pilot(plan)[0]

    def _pilot(self, plan: Plan) -> tuple[float, float]:
        """The bound that a short training promises, and its error."""
        if (key := repr(plan.subspace)) not in self._pilots:
            seen = _PILOT_STEPS * plan.training.batch_size
            problem = self.experiment.pilot(seen).problem(plan.subspace)
            trained = problem.train(
                replace(plan.training, epochs=min(20, math.ceil(seen / len(self.experiment.examples))))
            )
            [error] = problem.errors([trained.z])
            self._pilots[key] = problem.aim.bound(error, objective.expected_bits(problem.dim) * self.rate), error
        return self._pilots[key]

    @cached_property
    def _pilots(self) -> dict[str, tuple[float, float]]:
        return {}

    def _other_steps(self, problem: Problem, trained: Trained, options: QuantizerOptions, reach: int) -> list[float]:
        """Rounding is slow, and is repeated only where the curvature was plainly underestimated."""
        step = lattice_step(problem, trained, options)
        rounded = train_quantized(problem, trained, replace(options, levels=None))
        excess = rounding_excess(problem, trained, rounded, roughly=not self.moves)
        # A quick run spends time on a second rounding only if the first was far too coarse.
        finer = excess > TOO_COARSE * (1 if self.moves else 3)
        centre = step / math.sqrt(min(excess, 16)) if finer else step
        return [centre * 2 ** (3 * k / STEPS_PER_OCTAVE) for k in range(-reach, reach + 1) if k or finer]


class LanguageSearch(NetworkSearch):
    """Every trial would be slow, so d follows from the number of documents."""

    share_of_moves = 0

    def start(self, plan: Plan) -> Plan:
        wanted = len(self.experiment.task.train) ** 0.6 * (0.25 if self.experiment.prior.complete else 1.5)
        return plan if plan.subspace.dim else with_dim(self.experiment, plan, round(wanted))


def _first_dim(task: Task) -> int:
    """The best messages grow more slowly than the examples and the classes do."""
    return min(round(0.8 * (len(task.train) * (len(task.info.classes or range(4)) - 1)) ** 0.58), MAX_DIM)
