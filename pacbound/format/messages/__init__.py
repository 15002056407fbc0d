"""The kinds of message, and their decoder. docs/format.md gives the layout."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pacbound.format.messages.bits import Reader
from pacbound.format.support.registry import Kind, Registry

if TYPE_CHECKING:
    from pacbound.format.models.network import Classifier
    from pacbound.format.priors.base import Prior


@dataclass(frozen=True)
class Opening:
    """What every message begins with."""

    # Which of the priors that were tried this is, counting from 0.
    prior_index: int = 0
    # Facts about the data that were read off the certified rows, and so must be paid for.
    facts: tuple[int, ...] = ()


class Message(ABC):
    def __init__(self, opening: Opening, reader: Reader) -> None:
        """A subclass reads the rest of the bits."""
        self.opening, self.opening_bits = opening, reader.position

    def choices(self) -> int | None:
        """If it is one of a few that were listed beforehand, how many. Otherwise it pays for its length."""
        return None

    @abstractmethod
    def classifier(self, prior: "Prior") -> "Classifier":
        """Built on the CPU from the message and the prior alone: the examples have no way in."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """What the certificate repeats of the message."""

    @abstractmethod
    def lengths(self) -> dict[str, Any]:
        """The certificate's `breakdown` and `estimated_bits`."""


MESSAGES = Registry[Message](
    __name__,
    Kind("coordinates", "in_subspace:InSubspace"),
    Kind("unchanged", "unchanged:Unchanged"),
    Kind("tree", "tree:InTree"),
    Kind("threshold", "threshold:Threshold"),
    Kind("constant", "constant:Constant"),
    Kind("shaped", "in_subspace:InShapedSubspace"),
)


# One certificate's message is decoded by several checks, and a long one takes seconds.
@functools.lru_cache(maxsize=1)
def decode(bits: str, charges: int = 0) -> Message:
    """`charges` is the number of facts in the opening."""
    reader = Reader(bits)
    opening = Opening(reader.natural(), tuple(reader.natural(1) for _ in range(charges)))
    index = 0 if reader.fixed(1) else 2 + reader.natural() if reader.rest() else 1
    return MESSAGES[MESSAGES.name_at(index)](opening, reader)
