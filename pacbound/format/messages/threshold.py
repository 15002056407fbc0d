"""The message that says: the prior, but answering one class whenever its score passes a threshold."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pacbound.format.evaluation import library_of
from pacbound.format.layers.steps import followed_by
from pacbound.format.messages import Opening
from pacbound.format.messages.bits import MessageError, Reader
from pacbound.format.messages.unchanged import Unchanged

if TYPE_CHECKING:
    from pacbound.format.models.network import Classifier
    from pacbound.format.priors.base import Prior

THRESHOLD_BITS = 8
# On the log-odds of the class. They are 0.03 apart near even odds, and reach beyond odds of a billion to one.
THRESHOLDS = np.sinh((np.arange(1 << THRESHOLD_BITS) - 127.5) / 32)


def at_threshold(positive: int, threshold: float, logits: Any) -> Any:
    """Logits that favour one class whenever its log-odds pass the threshold, and otherwise the best of the others."""
    xp = library_of(logits)
    chosen = xp.arange(logits.shape[1], device=logits.device) == positive
    others = xp.where(chosen, -math.inf, logits)
    best = xp.amax(others, 1)
    odds = logits[:, positive] - (xp.log(xp.exp(others - best[:, None]).sum(1)) + best)
    return xp.where(chosen, (best + odds - threshold)[:, None], logits)


class Threshold(Unchanged):
    def __init__(self, opening: Opening, reader: Reader) -> None:
        # The class was named beforehand, so only the threshold is a choice.
        self.positive, self.threshold = reader.natural(), float(THRESHOLDS[reader.fixed(THRESHOLD_BITS)])
        if reader.rest():
            raise MessageError("The message goes on after its threshold.")
        super().__init__(opening, reader)

    def choices(self) -> int:
        return len(THRESHOLDS)

    def classifier(self, prior: "Prior") -> "Classifier":
        if self.positive >= len(prior.data.classes):
            raise MessageError("The message's threshold is for a class that the data does not have.")
        return followed_by(prior.scores(), partial(at_threshold, self.positive, self.threshold))
