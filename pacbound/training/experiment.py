"""What the runs on one dataset and prior share: the data, a stem's features and the stages already trained."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from pacbound.format.data.task import Examples
from pacbound.format.layers import filters
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models import MODELS, TUNES
from pacbound.format.priors.architecture import Architecture
from pacbound.format.projectors import PROJECTORS
from pacbound.format.projectors.base import Projector
from pacbound.format.projectors.kron_head import KronHead
from pacbound.format.projectors.subspace import network_of
from pacbound.guards import audit, tracing
from pacbound.training import objective
from pacbound.training.case import Case
from pacbound.training.features import Features
from pacbound.training.head.problem import HeadProblem
from pacbound.training.network.language import LanguageProblem
from pacbound.training.network.problem import NetworkProblem
from pacbound.training.options import SubspaceOptions
from pacbound.training.problem import Problem, training_sample
from pacbound.training.runtime.checkpoints import Checkpoints, digest
from pacbound.training.subspace import TrainableSubspace

# The other models and projectors have a structure of their own, which shaping would undo.
_SHAPED, _GENERAL = ("declared", "mlp", "lenet5", "resnet20"), ("kron-product", "dense")


@dataclass(frozen=True)
class Experiment(Case):
    # Tells the prior's code from any other with the same fingerprints.
    architecture: str
    features: Features
    checkpoints: Checkpoints
    # What training sees: the certified examples, or for a pilot run a part of them.
    examples: Examples
    # A teacher's probabilities for those examples, mixed with their labels.
    soft_targets: Tensor | None = None
    _latest: dict[str, Problem] = field(default_factory=dict, init=False)
    _surveys: dict[str, tuple[type[Problem], range]] = field(default_factory=dict, init=False)

    @property
    def device(self) -> Any:
        return self.features.device

    def features_of(self, stem: Any, x: np.ndarray) -> Any:
        return self.features.of(stem, x)

    @property
    def declares_model(self) -> bool:
        return self.prior.kind not in ("seeded", "tokenizer")

    def pilot(self, size: int) -> "Experiment":
        """For cheap comparisons, on a random part of the examples."""
        if size >= len(self.examples):
            return self
        rows = training_sample(len(self.examples), size)
        soft_targets = None if self.soft_targets is None else self.soft_targets[rows]
        examples = self.examples.part(rows)
        return replace(self, features=Features(self.features.device), examples=examples, soft_targets=soft_targets)

    def header(self, options: SubspaceOptions) -> Header:
        model, chosen = options.model, options.model_options
        if self.task.info.kind == "documents":
            # Smoothing by a costs about a bits, and each halving of it raises the limit, and so the bound, by c/n.
            worth = len(self.task.train) / (2 * objective.expected_bits(options.dim or 1))
            model, chosen = (
                "causal" if self.declares_model else model,
                {"smoothing": min(max(round(math.log2(worth)), 2), 12)} | chosen,
            )
        elif self.declares_model:
            tune = TUNES.index(options.tune or ("all" if self.prior.setting == "scratch" else "head"))
            model, chosen = "declared", chosen | {"tune": tune, "resolution": options.resolution or 0}
        projector = options.projector if self.prior.projector is None else "declared"
        chosen = chosen | dict(zip("kp", filters.sizes(options.epsilon, options.eta), strict=True))
        names = MODELS.kinds[model].options + PROJECTORS.kinds[projector].options
        chosen = {name: chosen.get(name, 0) for name in names}
        shaped = options.start == "shaped" and projector in _GENERAL and model in _SHAPED and self._can_be_shaped
        return Header(model, projector, options.dim or 1, options.seed, chosen, shaped)

    @cached_property
    def _can_be_shaped(self) -> bool:
        data, prior = self.task.info, self.prior
        pictures = len(data.input_shape) > 1 and data.input_dtype != "int64"
        if not (pictures and data.format.holds_out and prior.setting == "scratch"):
            return False
        return not isinstance(prior, Architecture) or tracing.runs_in_float64(prior.module, data)

    def survey(self, options: SubspaceOptions) -> tuple[type[Problem], range]:
        """The kind of problem that these options pose at any d, and the values of d that are worth trying."""
        header = self.header(replace(options, dim=None))
        if repr(header) not in self._surveys:
            network, projector = network_of(header, self.prior)
            self._surveys[repr(header)] = self._problem_kind(projector), projector.dimensions(network.body)
        return self._surveys[repr(header)]

    def key(self, options: SubspaceOptions) -> str:
        """Names the problem that these options pose, for checkpoints."""
        teacher = None if self.soft_targets is None else round(float(self.soft_targets.square().mean()), 6)
        return digest(self.header(options), self.opening, self._identity, len(self.examples), teacher, self.delta)

    @cached_property
    def _identity(self) -> str:
        # Stating that the rows are independent changes nothing that is trained.
        data = self.task.info.model_dump(exclude={"name": True, "options": {"independent"}})
        return digest(data, self.prior.identity(), self.architecture)

    def problem(self, options: SubspaceOptions) -> Problem:
        """Only the latest is kept, since each may hold much memory."""
        if (key := self.key(options)) not in self._latest:
            self._latest.clear()
            subspace = TrainableSubspace(self.header(options), self.prior).for_training()
            if self.prior.projector is not None:
                audit.check_projector(self.prior.projector, subspace.projector, options.seed)
            self._latest[key] = self._problem_kind(type(subspace.projector))(self, subspace, key)
        return self._latest[key]

    def _problem_kind(self, projector: type[Projector]) -> type[Problem]:
        """A head's own methods leave its scale free, which only the rate of errors allows."""
        if self.task.info.kind == "documents":
            return LanguageProblem
        return HeadProblem if projector is KronHead and "loss" not in self.task.info.options else NetworkProblem
