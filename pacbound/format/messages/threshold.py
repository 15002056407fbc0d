"""The message that says: the prior, but answering one class whenever its score passes a threshold."""

from typing import TYPE_CHECKING

import numpy as np

from pacbound.format.messages import Opening
from pacbound.format.messages.bits import MessageError, Reader
from pacbound.format.messages.unchanged import Unchanged

if TYPE_CHECKING:
    from pacbound.format.models.network import Classifier
    from pacbound.format.priors.base import Prior

THRESHOLD_BITS = 8
# On the log-odds of the class. They are 0.03 apart near even odds, and reach beyond odds of a billion to one.
THRESHOLDS = np.sinh((np.arange(1 << THRESHOLD_BITS) - 127.5) / 32)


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
        from pacbound.format.layers.threshold import thresholded

        if self.positive >= len(prior.data.classes):
            raise MessageError("The message's threshold is for a class that the data does not have.")
        return thresholded(prior.scores(), self.positive, self.threshold)
