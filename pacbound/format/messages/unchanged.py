"""The message that says: the prior, unchanged."""

from typing import TYPE_CHECKING, Any

from pacbound.format.messages import Message

if TYPE_CHECKING:
    from pacbound.format.models.network import Classifier
    from pacbound.format.priors.base import Prior


class Unchanged(Message):
    def choices(self) -> int:
        return 1

    def classifier(self, prior: "Prior") -> "Classifier":
        return prior.unchanged()

    def fields(self) -> dict[str, Any]:
        return {"dim": 0, "levels": 0, "projector": None, "model_options": {}, "seed": 0}

    def lengths(self) -> dict[str, Any]:
        return {"breakdown": {"header": self.opening_bits, "codebook": 0, "symbols": 0}, "estimated_bits": 2}
