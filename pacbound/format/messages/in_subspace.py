"""The message of Algorithm 9: a header that names a subspace, a codebook, and a symbol for each coordinate."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pacbound.format.limits import MAX_DIM
from pacbound.format.messages import Message, Opening
from pacbound.format.messages.bits import Reader
from pacbound.format.models import MODELS
from pacbound.format.projectors import PROJECTORS

if TYPE_CHECKING:
    from pacbound.format.models.network import Classifier
    from pacbound.format.priors.base import Prior

DIM_ORDER = 7


@dataclass(frozen=True)
class Header:
    model: str = "declared"
    projector: str = "kron-product"
    dim: int = 1
    seed: int = 0
    # The model's, and then the projector's.
    options: dict[str, int] = field(default_factory=dict)
    # Whether the start and the subspace are shaped by synthetic inputs. The kind of message says so.
    shaped: bool = False


class InSubspace(Message):
    shaped = False

    def __init__(self, opening: Opening, reader: Reader) -> None:
        super().__init__(opening, reader)
        model, projector = MODELS.name_at(reader.natural(1)), PROJECTORS.name_at(reader.natural())
        options = {name: reader.natural() for name in MODELS.kinds[model].options + PROJECTORS.kinds[projector].options}
        dim = reader.natural(DIM_ORDER, MAX_DIM - 1, "dimension") + 1
        self.header = Header(model, projector, dim, reader.natural(), options, self.shaped)
        start, self.quantized = reader.position, self._read(reader)
        self.breakdown = {"header": start, "codebook": reader.position - start, "symbols": len(reader.rest())}

    def _read(self, reader: Reader) -> Any:
        from pacbound.format.messages.codebooks import read_quantized

        return read_quantized(reader, self.header.dim)

    def classifier(self, prior: "Prior") -> "Classifier":
        # Checking a certificate's arithmetic should not wait for torch.
        from pacbound.format.projectors.subspace import classifier_at

        return classifier_at(self.header, prior, self.quantized.coordinates)

    def fields(self) -> dict[str, Any]:
        header, options = self.header, self.header.options | ({"shaped": 1} if self.shaped else {})
        # The name of a declared model comes from its prior.
        named = {} if header.model in ("declared", "causal") else {"model": header.model}
        sizes = {"dim": header.dim, "levels": self.quantized.levels}
        return named | sizes | {"projector": header.projector, "model_options": options, "seed": header.seed}

    def lengths(self) -> dict[str, Any]:
        return {"breakdown": self.breakdown, "estimated_bits": self.quantized.estimated_bits}


class InShapedSubspace(InSubspace):
    shaped = True
