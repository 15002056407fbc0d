"""Priors whose weights are in a file: pretrained on other data, or trained on a split."""

from typing import Any, Self

from torch import nn

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data.source import Request
from pacbound.format.layers.mirrored import Mirrored
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Classifier, Network
from pacbound.format.names import is_built_in
from pacbound.format.priors import probes, user
from pacbound.format.priors.base import Given, Prior
from pacbound.format.priors.ordinary import architecture, split_architecture
from pacbound.format.priors.stored import stored_weights
from pacbound.format.priors.tuning import Backbone, last_linear, tuned
from pacbound.format.priors.weights import Weights, load_into, weights_sha256
from pacbound.format.support.errors import InputError
from pacbound.format.support.modules import copy_of
from pacbound.format.versions import Format


class WithWeights(Prior):
    """`module` is the model, and `weights` are all that was loaded into it."""

    module: nn.Module
    weights: Weights

    def identity(self) -> dict[str, Any]:
        shapes = None if is_built_in(self.model) else probes.shapes_sha256(self.module)
        return {"model_sha256": shapes, "weights_sha256": weights_sha256(self.weights)}

    def assumptions(self) -> Assumptions:
        return {} if is_built_in(self.model) else {"architecture": None}


class Tunable(WithWeights):
    def _take_apart(self, logits: user.Logits | None, mirror: bool) -> None:
        """`logits` is the module as a classifier of these classes, if it is one."""
        last, features = last_linear(self.module, self.data), copy_of(self.module)
        if last:
            features.set_submodule(last, nn.Identity())
        backbone = Backbone(nn.Identity() if last == "" else features)
        self._backbone = Mirrored(backbone) if mirror else backbone
        self._whole = Mirrored(logits) if mirror and logits else logits
        own_head = None if last is None else self.module.get_submodule(last)
        self._head = user.Logits(own_head, logits.columns) if logits and own_head else None
        self.complete = logits is not None

    def network(self, header: Header) -> Network:
        return tuned(header, self.data, lambda: self._backbone, self._whole, self._head)


class Pretrained(Tunable):
    """Only the last linear layer may be for other classes."""

    kind, setting = "weights", "transfer"

    def __init__(self, data: DatasetInfo, model: Any, weights: Weights, source: str) -> None:
        super().__init__(data, model)
        self.module, self.weights, self.source = architecture(model, data).eval(), weights, source
        self._loaded_whole = load_into(self.module, weights, spare=last_linear(self.module, data))
        try:
            logits = self._logits()
        except InputError:
            # It is for other classes, and still has features to give.
            logits = None
        self._take_apart(logits, mirror=False)

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        assert claim.prior
        return cls(claim.dataset, given.model, stored_weights(claim, given), claim.prior.pretrained_on or "")

    @classmethod
    def request(cls, model: Any, rules: Format) -> Request:
        return Request(format=rules, rescale=False)

    def unchanged(self) -> Classifier:
        return Classifier(None, copy_of(self._logits().with_others()).cpu())

    def _logits(self) -> user.Logits:
        if not self._loaded_whole:
            raise InputError("These weights lack a last layer for these classes, so they are no classifier alone.")
        return user.with_logits(self.module.cpu(), self.data)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"pretrained_on": self.source}

    def assumptions(self) -> Assumptions:
        return super().assumptions() | {"pretrained": self.source}


class SplitTrained(Tunable):
    kind, setting = "split", "data-dependent"

    def __init__(self, data: DatasetInfo, model: Any, weights: Weights, mirror: bool) -> None:
        super().__init__(data, model)
        self.module, self.weights, self.mirror = split_architecture(model, data).eval(), weights, mirror
        load_into(self.module, weights)
        self._take_apart(user.with_logits(self.module, data), mirror)

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        assert claim.prior
        return cls(claim.dataset, given.model, stored_weights(claim, given), bool(claim.prior.options.get("mirror")))

    def unchanged(self) -> Classifier:
        assert self._whole
        return Classifier(None, copy_of(self._whole).cpu())

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"options": {"mirror": self.mirror}}

    def assumptions(self) -> Assumptions:
        return super().assumptions() | {"split-weights": None}
