"""Classical learners that were fitted on a split: on the inputs themselves, or on a hub backbone's features."""

from typing import Any, Self

from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data.source import Request
from pacbound.format.layers.learners import Ensemble
from pacbound.format.models.network import Classifier
from pacbound.format.names import ENSEMBLE, is_hub
from pacbound.format.priors.base import Given, Prior
from pacbound.format.priors.hub import Hub
from pacbound.format.priors.stored import stored_weights
from pacbound.format.priors.weights import Weights, weights_sha256
from pacbound.format.support.explaining import reading
from pacbound.format.versions import Format


class Fitted(Prior):
    kind, setting, complete = "fitted", "data-dependent", True

    def __init__(self, data: DatasetInfo, backbone: Hub | None, weights: Weights) -> None:
        super().__init__(data, backbone.model if backbone else ENSEMBLE)
        self.backbone, self.weights = backbone, weights

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        backbone = Hub.stored(claim, given) if is_hub(given.model) else None
        return cls(claim.dataset, backbone, stored_weights(claim, given))

    @classmethod
    def request(cls, model: Any, rules: Format) -> Request:
        return Hub.request(model, rules) if is_hub(model) else super().request(model, rules)

    def unchanged(self) -> Classifier:
        with reading("the prior's weights", "an ensemble"):
            body = Ensemble({name: value.clone() for name, value in self.weights.items()})
        return (
            Classifier(self.backbone.stem_at(0), nn.Sequential(Standardized(), body))
            if self.backbone
            else Classifier(None, body)
        )

    def identity(self) -> dict[str, Any]:
        own: dict[str, Any] = {"weights_sha256": weights_sha256(self.weights)}
        if not self.backbone:
            return own
        return own | {"pretrained_on": self.backbone.source, "options": {"backbone": self.backbone.loaded.sha256}}

    def assumptions(self) -> Assumptions:
        return (Hub.assumptions(self.backbone) if self.backbone else {}) | {"split-weights": None}


class Standardized(nn.Module):
    """Each example's features with mean 0 and variance 1, as a table's columns have."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[1:])
