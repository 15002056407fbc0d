"""A user's architecture, with nothing kept of the weights that it arrived with."""

from typing import Any, Self

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Network
from pacbound.format.priors import probes, user
from pacbound.format.priors.base import Given, Prior
from pacbound.format.priors.batch_statistics import replace_batch_norm
from pacbound.format.priors.seeding import reseed
from pacbound.format.support.modules import copy_of


class Architecture(Prior):
    kind = "architecture"

    def __init__(self, data: DatasetInfo, model: Any) -> None:
        super().__init__(data, model)
        self.module = user.instantiate(model, data)
        self.replaced_batch_norms = replace_batch_norm(self.module)
        self._template = user.with_logits(reseed(self.module, 0), data)

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        return cls(claim.dataset, given.model)

    def network(self, header: Header) -> Network:
        return Network(reseed(copy_of(self._template), header.seed))

    def identity(self) -> dict[str, Any]:
        return {"model_sha256": probes.shapes_sha256(self.module)}

    def assumptions(self) -> Assumptions:
        return {"architecture": None}
