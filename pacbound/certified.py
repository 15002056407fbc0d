"""A certificate together with the classifier that it is about."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
from pydantic import PrivateAttr

from pacbound import files, verifier
from pacbound.format import evaluation
from pacbound.format.certificate import Certificate
from pacbound.format.data.new_examples import prepare_inputs
from pacbound.format.data.source import Resize
from pacbound.format.models.network import Classifier
from pacbound.format.priors.base import Prior, Seeded
from pacbound.format.priors.weights import Weights, stored_name
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.paths import StrPath, as_path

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
    def of(cls, certificate: Certificate, prior: Prior, *, with_weights: bool = True) -> Self:
        """Without `with_weights`, the prior's weights have a file already, and are not saved beside the certificate."""
        certified, classifier = cls(**dict(certificate)), verifier.rebuild(certificate, prior)
        # A built-in stem is shared by the whole process, and the caller may change this one.
        certified._classifier = (copy.deepcopy(classifier) if isinstance(prior, Seeded) else classifier).cpu()
        certified._weights = prior.weights if with_weights else None
        certified._resize = prior.request(prior.model, certificate.dataset.format).resize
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
    files.write_text(path, certificate.to_json())


def write_weights(weights: Weights, path: Path) -> None:
    files.write_bytes(path, safetensors.torch.save(weights))
