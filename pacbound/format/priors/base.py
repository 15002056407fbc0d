"""What each kind of prior provides, and the kind that adds nothing to the seed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo, Setting
from pacbound.format.data.source import Request
from pacbound.format.messages.bits import MessageError
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath
from pacbound.format.versions import Format

if TYPE_CHECKING:
    from pacbound.format.messages.in_subspace import Header
    from pacbound.format.models.network import Classifier, Network


@dataclass(frozen=True)
class Given:
    """What whoever opens a certificate names of its prior, and the folder that the certificate lies in."""

    model: Any = None
    projector: Any = None
    prior_weights: StrPath | None = None
    folder: Path | None = None
    tokenizer: str | None = None


class Prior(ABC):
    kind: ClassVar[str]
    setting: ClassVar[Setting] = "scratch"
    # Whether it is a classifier by itself.
    complete = False
    # Weights that are kept in a file, which a certificate names by its fingerprint.
    weights: Any = None
    # A user's own projector, which a prior of any kind may have.
    projector: Any = None

    def __init__(self, data: DatasetInfo, model: Any = None) -> None:
        self.data, self.model = data, model

    @classmethod
    @abstractmethod
    def stored(cls, claim: Certificate, given: Given) -> Self: ...

    @classmethod
    def request(cls, model: Any, rules: Format) -> Request:
        """How the data is read. It follows from the prior, since a free choice would have to be paid for."""
        return Request(format=rules)

    def network(self, header: "Header") -> "Network":
        raise MessageError("The message names a declared model, and the certificate declares none.")

    def unchanged(self) -> "Classifier":
        raise MessageError("The message says that the prior is unchanged, and this prior is not a classifier.")

    def scores(self) -> "Classifier":
        """The prior's logits, where those are not what decides its answers."""
        return self.unchanged()

    def identity(self) -> dict[str, Any]:
        """The fields of `PriorInfo` by which it is known again."""
        return {}

    def assumptions(self) -> Assumptions:
        return {}


class Seeded(Prior):
    """Nothing but the built-in models, which the message chooses among."""

    kind = "seeded"

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        if given.model not in (None, claim.model) or given.prior_weights:
            raise InputError(f"This certificate is for the built-in {claim.model}, so it takes no model or weights.")
        return cls(claim.dataset)
