"""A pretrained network from a model hub: a backbone that gives features, or a whole classifier."""

import functools
from typing import Any, Self

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data.source import Request
from pacbound.format.hub import format1
from pacbound.format.hub.loading import load_hub_model, reads_text, resize_for
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Classifier, Network
from pacbound.format.priors import user
from pacbound.format.priors.base import Given, Prior
from pacbound.format.priors.tuning import Backbone, tuned
from pacbound.format.support.errors import InputError
from pacbound.format.support.modules import copy_of
from pacbound.format.versions import Format

# With more pixels than this at once, a hub model runs half as long again on a CPU.
_BATCH_PIXELS, _USUAL_SIDE = 400_000, 224


class Hub(Prior):
    kind, setting = "hub", "transfer"

    def __init__(self, data: DatasetInfo, model: str, source: str, classifier: bool) -> None:
        super().__init__(data, model)
        self.loaded, self.source, self.complete = load_hub_model(model, data, classifier), source, classifier
        self._whole = self._logits() if classifier else None
        self.stem_at = functools.cache(self._stem)

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        assert claim.prior
        classifier = bool(claim.prior.options.get("classifier"))
        return cls(claim.dataset, given.model, claim.prior.pretrained_on or "", classifier)

    @classmethod
    def request(cls, model: Any, rules: Format) -> Request:
        side = None if rules.uses_own_processors else format1.IMAGE_SIDE
        resize = resize_for(model, rules)
        return Request(text=reads_text(model), resize=resize, image_side=side, format=rules, rescale=False)

    def network(self, header: Header) -> Network:
        if (side := header.options["resolution"]) > 1024:
            raise MessageError(f"The message asks for images {side:,} pixels wide, and the limit is 1,024.")
        return tuned(header, self.data, lambda: self.stem_at(side), self._whole)

    def unchanged(self) -> Classifier:
        return Classifier(None, copy_of(self._whole.with_others()).cpu()) if self._whole else super().unchanged()

    def identity(self) -> dict[str, Any]:
        options = {"classifier": self.complete}
        return {"weights_sha256": self.loaded.sha256, "pretrained_on": self.source, "options": options}

    def assumptions(self) -> Assumptions:
        return {"architecture": None, "pretrained": self.source}

    def _stem(self, side: int) -> Backbone:
        largest_batch = max(1, _BATCH_PIXELS // (side or _USUAL_SIDE) ** 2)
        return Backbone(self.loaded.at(side), f"{self.loaded.sha256} {side} {self.data.format_version}", largest_batch)

    def _logits(self) -> user.Logits:
        network, classes, names = self.loaded.at(0), self.data.classes, self.loaded.labels
        labels = [name.casefold() for name in names]
        if all(wanted.casefold() in labels for wanted in classes):
            return user.Logits(network, [labels.index(wanted.casefold()) for wanted in classes])
        if not all(wanted.isdecimal() for wanted in classes):
            raise InputError(f"The outputs of {self.model} ({', '.join(names[:5])}, ...) do not name these classes.")
        return user.with_logits(network, self.data)
