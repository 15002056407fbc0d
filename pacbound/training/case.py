"""What it takes to certify a message. A finished model needs no more than this, and so no torch."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pacbound.format.certificate import Claim
from pacbound.format.data.task import Task
from pacbound.format.messages import Opening
from pacbound.format.priors.base import Prior
from pacbound.guards.dependence import Dependence


@dataclass(frozen=True)
class Case:
    task: Task
    prior: Prior
    delta: float
    _: KW_ONLY
    # Among the priors that were tried on this dataset.
    prior_index: int = 0
    leak_check: str | None = None
    # Further rates to bound, not yet counted, and the most that some of them may be.
    claims: tuple[Claim, ...] = ()
    required: dict[str, float] = field(default_factory=dict)
    # What the guards look at, where `task` holds only a finished model's answers.
    inputs: Task | None = None
    # The losses that the latest few messages gave. A copy of this case starts without them.
    counts: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def opening(self) -> Opening:
        return Opening(self.prior_index, self.task.facts)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.inputs or self.task)

    @property
    def device(self) -> Any:
        """With none, the errors are counted by NumPy."""
        return None

    def features_of(self, stem: Any, x: np.ndarray) -> Any:
        """What a classifier's body gets."""
        assert stem is None
        return x
