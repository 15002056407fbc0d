"""The classifier that a message names."""

import numpy as np
import torch
from torch import Tensor, nn

from pacbound.format import evaluation
from pacbound.format.certificate import DatasetInfo
from pacbound.format.messages.message import Decoded
from pacbound.format.models.network import Prior
from pacbound.format.projectors.subspace import Subspace, build_network


class Classifier(nn.Module):
    """Maps a batch of prepared inputs (pixels between 0 and 1) to logits."""

    def __init__(self, stem: nn.Module | None, body: nn.Module) -> None:
        super().__init__()
        self.stem, self.body = stem, body
        self.eval().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x if self.stem is None else self.stem(x))


def rebuild(message: Decoded, data: DatasetInfo, prior: Prior) -> Classifier:
    """Only the schema in `data` is read: the examples have no way in. Weights are always formed on the CPU."""
    with evaluation.exact():
        network = build_network(message.header, data, prior)
        if message.header.dim == 0:
            return Classifier(network.stem, network.body)
        subspace = Subspace(message.header, network)
        return Classifier(network.stem, subspace.body_at(torch.from_numpy(message.quantized.coordinates)))


class Features:
    """The float32 outputs of frozen stems, computed once in this process. The few latest are kept."""

    KEPT = 3

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._kept: list[tuple[nn.Module, np.ndarray, Tensor]] = []

    def of(self, stem: nn.Module | None, x: np.ndarray) -> Tensor:
        """On the device, if there is room. With no stem these are the inputs themselves."""
        if stem is None:
            return evaluation.resident(x, self.device)
        found = next((entry for entry in self._kept if entry[0] is stem and entry[1] is x), None)
        entry = found or (stem, x, self.compute(stem.eval().to(self.device), x))
        self._kept = [*(other for other in self._kept if other is not entry), entry][-self.KEPT :]
        return entry[2]

    def compute(self, stem: nn.Module, x: np.ndarray) -> Tensor:
        return evaluation.run_resident(stem, x, self.device, "Computing features")

    def predict(self, classifier: Classifier, x: np.ndarray, *, cautious: bool = False) -> evaluation.Predictions:
        body = classifier.body.to(self.device)
        return evaluation.predict(body, self.of(classifier.stem, x), self.device, cautious=cautious)
