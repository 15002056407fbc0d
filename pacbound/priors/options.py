"""The options that decide the prior."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pacbound.format.names import ENSEMBLE, GPT, is_built_in, is_hub
from pacbound.format.projectors import PROJECTORS


@dataclass(frozen=True)
class PriorOptions:
    model: Any
    projector: Any
    prior_weights: Path | None
    pretrained_on: str | None
    tune: str | None
    resolution: int | None
    prior_fraction: float | None
    bottleneck: tuple[int, int] | None
    prior_epochs: int | None
    class_weight: Any
    descriptions: dict[str, str]
    effort: str
    seed: int
    loss: str | None
    tokenizer: str | None
    context: int | None

    @property
    def kind(self) -> str:
        """Its name in the registry of priors."""
        if self.loss == "bits-per-token":
            return "causal-hub" if is_hub(self.model) else "tokenizer" if self.model == GPT else "causal"
        if self.prior_fraction and (is_hub(self.model) or self.model == ENSEMBLE):
            return "fitted"
        if is_hub(self.model):
            return "hub"
        if self.prior_weights is not None or self.pretrained_on is not None:
            return "weights"
        if self.prior_fraction:
            return "bottleneck" if self.bottleneck else "split"
        return "seeded" if self.model is None or is_built_in(self.model) else "architecture"

    @property
    def is_transfer(self) -> bool:
        return self.kind in ("hub", "weights", "causal-hub")

    @property
    def reader(self) -> Any:
        """The model, as its kind of prior takes it to say how the data is read."""
        if not self.context:
            return self.model
        from pacbound.format.priors.language import Reader

        return Reader(self.model, self.tokenizer or self.model, self.context)

    @property
    def own_projector(self) -> Any:
        return None if self.projector in list(PROJECTORS.kinds) else self.projector
