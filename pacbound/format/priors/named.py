"""A backbone with a text side. A description of each class is then a head, which costs no bits."""

import re
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format import evaluation
from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.hub.loading import has_text_side, reads_text
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Classifier, Network
from pacbound.format.priors.base import Given
from pacbound.format.priors.hub import Hub
from pacbound.format.support.errors import InputError, users_code

_PHOTO, _TEXT = "a photo of a {}.", "This text is about {}."


class Named(Hub):
    kind = "named"

    def __init__(self, data: DatasetInfo, model: str, source: str, descriptions: Mapping[str, str]) -> None:
        """A class without one of the user's `descriptions` is described by its name."""
        super().__init__(data, model, source, classifier=False)
        self.complete, self.descriptions = True, dict(descriptions)
        if not (self.loaded.embed and has_text_side(model)):
            raise InputError(f"{model} has no text side, so it cannot read the names of the classes.")
        usual = _TEXT if reads_text(model) else _PHOTO
        texts = [descriptions.get(name) or usual.replace("{}", re.sub("[-_]+", " ", name)) for name in data.classes]
        with users_code("Reading the names of the classes"), evaluation.exact():
            self.head = self.loaded.embed(texts)

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        assert claim.prior
        if claim.message.charges:
            raise InputError("The certificate is damaged: its head rests on classes that were not known beforehand.")
        written = claim.prior.options.get("descriptions")
        descriptions = {name: str(text) for name, text in written.items()} if isinstance(written, dict) else {}
        return cls(claim.dataset, given.model, claim.prior.pretrained_on or "", descriptions)

    def unchanged(self) -> Classifier:
        return Classifier(self.stem_at(0), _Likeness(self.head))

    def network(self, header: Header) -> Network:
        """With `kept`, the message corrects the names' head. Otherwise it is a new head, as on any backbone."""
        if not header.options["kept"]:
            return super().network(header)
        return Network(nn.Sequential(_Likeness(self.head), _Correction(len(self.head))), self.stem_at(0))

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"options": {"backbone": self.loaded.sha256, "descriptions": self.descriptions}}

    def assumptions(self) -> Assumptions:
        return super().assumptions() | {"descriptions": None}


class _Likeness(nn.Module):
    def __init__(self, head: Tensor) -> None:
        super().__init__()
        self.head = nn.Buffer(head.clone())

    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x) @ self.head.T


class _Correction(nn.Module):
    """A bias for each class, and a step within the span of the descriptions. Both start at zero."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(classes, classes)), nn.Parameter(torch.zeros(classes))

    def forward(self, logits: Tensor) -> Tensor:
        centred = logits - logits.mean(dim=1, keepdim=True)
        return centred + functional.linear(centred / 10, self.weight) + 2 * self.bias
