"""What the runs on one dataset and prior share: the data, a stem's features and the stages already trained."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pacbound.format import evaluation
from pacbound.format.data.task import Examples, Task
from pacbound.format.layers import filters
from pacbound.format.messages.message import MODELS, Header
from pacbound.format.models.classifier import Features
from pacbound.format.models.network import Head, Prior
from pacbound.format.projectors.projectors import KronHead
from pacbound.format.projectors.subspace import Capacity, Subspace, build_network, capacity
from pacbound.format.seeds import Stream
from pacbound.format.support import kernels
from pacbound.guards.dependence import Dependence
from pacbound.settings import Settings
from pacbound.training.head.problem import HeadProblem
from pacbound.training.problem import Problem
from pacbound.training.runtime.checkpoints import Checkpoints, digest

# A head is trained on at most this many projected numbers. Errors are always counted on every example.
_HEAD_VALUES = 1 << 27
# Nor does a small head gain from more examples than this.
_HEAD_EXAMPLES = 100_000


@dataclass
class Experiment:
    task: Task
    prior: Prior
    features: Features
    checkpoints: Checkpoints
    # What training sees: the certified examples, or for a pilot run a part of them.
    examples: Examples
    # A teacher's probabilities for those examples, mixed with their labels.
    soft_targets: Tensor | None = None
    _latest: Problem | None = field(default=None, init=False)
    _capacities: dict[str, Capacity] = field(default_factory=dict, init=False)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.task)

    def pilot(self, size: int) -> "Experiment":
        """An experiment for cheap comparisons, on a random part of the examples."""
        if size >= len(self.examples):
            return self
        rows = _sample(len(self.examples), size)
        soft_targets = None if self.soft_targets is None else self.soft_targets[rows]
        examples = self.examples.part(rows)
        return replace(self, features=Features(self.features.device), examples=examples, soft_targets=soft_targets)

    def keeping_a_good_last_layer(self, error: float) -> "Experiment":
        """A prior that errs so little was made for these classes, so tuning starts from its own last layer."""
        if error >= self.task.info.majority_error / 2 or not self.prior.options["tune"]:
            return self
        return replace(self, prior=replace(self.prior, options=self.prior.options | {"kept": 1}))

    def capacity(self, settings: Settings) -> Capacity:
        header = self.header(settings.but(dim=1))
        if (key := repr(header)) not in self._capacities:
            self._capacities[key] = capacity(header, build_network(header, self.task.info, self.prior))
        return self._capacities[key]

    def header(self, settings: Settings) -> Header:
        """The header for settings in which the model and the dimension have been chosen."""
        model = "declared" if self.prior.build else settings.model
        options = self.prior.options or {name: settings.model_options.get(name, 0) for name in MODELS[model]}
        if settings.projector == "conv-filters":
            k, p = filters.sizes(settings.epsilon, settings.eta)
            options = options | {"k": k, "p": p}
        return Header(
            model,
            settings.projector,
            settings.dim or 0,
            settings.seed,
            options,
            self.prior.prior_index,
            self.task.facts,
        )

    def key(self, settings: Settings) -> str:
        """Names the problem that these settings pose, for checkpoints."""
        teacher = None if self.soft_targets is None else round(float(self.soft_targets.square().mean()), 6)
        info = self.task.info.model_dump(exclude={"name": True, "options": {"independent"}})
        prior = self.prior.info, self.prior.architecture
        return digest(self.header(settings), info, prior, len(self.examples), teacher, settings.delta)

    def problem(self, settings: Settings) -> Problem:
        header, key, device = self.header(settings), self.key(settings), self.features.device
        if self._latest and self._latest.key == key:
            return self._latest
        self._latest = None

        network = build_network(header, self.task.info, self.prior)
        subspace, kind = Subspace(header, network).for_training().to(device), Problem
        x, labels = self.features.of(network.stem, self.examples.x), self.examples.y
        targets = torch.tensor(labels) if self.soft_targets is None else self.soft_targets
        if isinstance(head := subspace.body, Head) and isinstance(projector := subspace.projector, KronHead):
            if (most := min(_HEAD_VALUES // projector.right.shape[1], max(_HEAD_EXAMPLES, 200 * header.dim))) < len(x):
                rows = _sample(len(x), most)
                labels, targets = labels[rows], targets[rows]
            else:
                rows = None
            right = projector.right.T
            x = evaluation.run_resident(
                lambda batch: kernels.linear(head.features(batch), right), x, device, "Projecting", rows
            ).to(device)
            kind = HeadProblem
        self._latest = kind(
            subspace, x, labels, targets, n=len(self.task.train), delta=settings.delta, device=device, key=key
        )
        return self._latest


def _sample(count: int, size: int) -> np.ndarray:
    return Stream(0, "training sample").sample(count, size)
