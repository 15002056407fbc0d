"""The options that each stage takes. A stage's checkpoints are keyed by all of its own, and by the stage before."""

from dataclasses import dataclass, replace
from typing import Any

from pacbound.format.names import display_name


@dataclass(frozen=True)
class SubspaceOptions:
    model: Any
    model_options: dict[str, int]
    projector: Any
    dim: int | None
    seed: int
    start: str
    # For conv-filters.
    epsilon: float
    eta: float
    # For a prior with weights.
    tune: str | None
    resolution: int | None


@dataclass(frozen=True)
class TrainingOptions:
    effort: str
    batch_size: int
    epochs: int | None = None
    lr: float | None = None
    rate_weight: float | None = None

    @property
    def price_of_bits(self) -> float:
        return 1.0 if self.rate_weight is None else self.rate_weight


@dataclass(frozen=True)
class QuantizerOptions:
    quantizer: Any
    levels: int | None = None
    step: float | None = None
    quant_epochs: int | None = None


@dataclass(frozen=True)
class Plan:
    """One way to a message."""

    subspace: SubspaceOptions
    training: TrainingOptions
    quantizing: QuantizerOptions

    def but(self, **changes: Any) -> "Plan":
        """Each change goes to the stage that has that option."""
        stages = dict(vars(self))
        for name, value in changes.items():
            [stage] = (stage for stage, options in stages.items() if name in vars(options))
            stages[stage] = replace(stages[stage], **{name: value})
        return Plan(**stages)

    def described(self) -> dict[str, Any]:
        """How a message was found, for the certificate's `training`."""
        options = vars(self.quantizing) | vars(self.training) | {"quantizer": display_name(self.quantizing.quantizer)}
        options |= {"dim": self.subspace.dim, "rate_weight": self.training.price_of_bits}
        return {name: value for name, value in options.items() if value is not None}
