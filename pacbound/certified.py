"""A certificate together with the classifier that it is about."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import PrivateAttr

from pacbound import verifier
from pacbound.files import StrPath, as_path
from pacbound.format import evaluation
from pacbound.format.certificate import Certificate
from pacbound.format.data.loading import prepare_inputs
from pacbound.format.data.source import Resize
from pacbound.format.models.classifier import Classifier, rebuild
from pacbound.format.models.network import Prior
from pacbound.format.priors.user import users_code
from pacbound.format.priors.weights import Weights, stored_name, write_weights
from pacbound.format.support.errors import InputError

# What a pretrained classifier predicts when it chooses an output that is none of the data's classes.
OTHER_CLASS = "(other)"


@dataclass(frozen=True)
class Prediction:
    """For each example: its row's number or its file's path, and the name of its predicted class."""

    examples: list[str]
    classes: np.ndarray


class Certified(Certificate):
    """Has every field of the report, and can classify new data."""

    _classifier: Classifier = PrivateAttr()
    _weights: Weights | None = PrivateAttr(None)
    _resize: Resize | None = PrivateAttr(None)

    @classmethod
    def of(cls, certificate: Certificate, prior: Prior) -> Self:
        if problem := verifier.other_prior(certificate, prior):
            raise InputError(problem)
        certified = cls(**dict(certificate))
        decoded = certificate.message.decoded()
        certified._classifier, certified._weights = rebuild(decoded, certificate.dataset, prior), prior.weights
        certified._resize = prior.resize
        # A built-in stem is shared by the whole process, and the caller may change this one.
        if decoded.header.model != "declared":
            certified._classifier = copy.deepcopy(certified._classifier)
        if problem := verifier.other_classifier(certificate, certified._classifier.cpu()):
            raise InputError(problem)
        return certified

    @property
    def classifier(self) -> Classifier:
        """A `torch.nn.Module` from prepared inputs (see `prepare`) to logits, in the order of `dataset.classes`."""
        return self._classifier

    def prepare(self, data: Any) -> Any:
        """New data as the tensor that `classifier` takes."""
        return evaluation.as_input(prepare_inputs(self.dataset, data, self._resize).x)

    def predict(self, data: Any, device: str = "cpu") -> Prediction:
        """Classify a table, an array, an image or a folder, prepared exactly as the certified examples were."""
        inputs, where = prepare_inputs(self.dataset, data, self._resize), evaluation.choose_device(device)
        with users_code("Running the model"):
            chosen = evaluation.predict(self._classifier.to(where), inputs.x, where).classes
        self._classifier.cpu()
        if (chosen < 0).any():
            raise InputError(f"The classifier's output is not finite for example {inputs.names[chosen.argmin()]}.")
        return Prediction(inputs.names, np.array([*self.dataset.classes, OTHER_CLASS])[chosen])

    def export(self, path: StrPath) -> None:
        """Write the classifier as .pt2 (torch.export), .onnx or .safetensors, by the suffix of `path`."""
        from pacbound.exporting import export

        export(self._classifier, self, as_path(path))

    def save(self, path: StrPath) -> None:
        save(self, self._weights, as_path(path))

    def __repr__(self) -> str:
        return f"Certified(bound={self.bound:.4f}, model={self.model!r}, dataset={self.dataset.name!r}, n={self.n})"

    def __str__(self) -> str:
        from pacbound.reporting.wording import guarantee

        return guarantee(self)

    def _repr_html_(self) -> str:
        from pacbound.reporting.wording import as_html

        return as_html(self)


def save(certificate: Certificate, weights: Weights | None, path: Path) -> None:
    """The prior's weights go first, so that no certificate is ever left without them."""
    if weights and certificate.prior and certificate.prior.weights_sha256:
        write_weights(weights, path.parent / stored_name(certificate.prior.weights_sha256))
    Certificate.save(certificate, path)
