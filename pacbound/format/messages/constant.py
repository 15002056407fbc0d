"""The message that says: always this class."""

from typing import TYPE_CHECKING, Any

from pacbound.format.messages import Opening
from pacbound.format.messages.bits import MessageError, Reader
from pacbound.format.messages.unchanged import Unchanged

if TYPE_CHECKING:
    from pacbound.format.models.network import Classifier
    from pacbound.format.priors.base import Prior

# The masses of all coded messages add up to only 0.645, which leaves this much of delta for uncoded ones.
SPARE_SHARE = 0.35


class Constant(Unchanged):
    def __init__(self, opening: Opening, reader: Reader) -> None:
        self.answer = reader.natural()
        if reader.rest():
            raise MessageError("The message goes on after its class.")
        super().__init__(opening, reader)

    def choices(self) -> int:
        """The class and the facts that name it are in prefix codes, so their weights 2^-bits add up to at most 1."""
        numbers = [(self.answer, 0), *((fact, 1) for fact in self.opening.facts)]
        return 1 << sum(2 * (value + (1 << order)).bit_length() - 1 - order for value, order in numbers)

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"model": "constant"}

    def classifier(self, prior: "Prior") -> "Classifier":
        from pacbound.format.layers.constant import always

        if self.answer >= len(prior.data.classes):
            raise MessageError("The message names a class that the data does not have.")
        return always(self.answer, len(prior.data.classes))
