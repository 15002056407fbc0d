"""A certificate together with the classifier that it is about."""

import copy
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy
from pydantic import PrivateAttr

from pacbound import files, verifier
from pacbound.format import evaluation
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data.new_examples import OTHER_CLASS, prepare_inputs
from pacbound.format.data.source import Request
from pacbound.format.layers.steps import followed_by
from pacbound.format.loss_groups import OF_NUMBERS
from pacbound.format.losses.language import BitsPerToken
from pacbound.format.losses.regression import predicted
from pacbound.format.names import is_built_in
from pacbound.format.priors.base import Prior
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.explaining import listing
from pacbound.format.support.paths import StrPath, as_path

if TYPE_CHECKING:
    from pacbound.format.priors.weights import Weights


@dataclass(frozen=True, repr=False)
class Values:
    """For each example: its row's number or its file's path, and the predicted number or the bits per token."""

    examples: list[str]
    values: np.ndarray

    def __repr__(self) -> str:
        return f"Values of {len(self.examples):,} examples, from {self.values.min():.6g} to {self.values.max():.6g}"


def _in_units(data: DatasetInfo, outputs: Any) -> Any:
    """A regressor's two outputs as one column in the target's own units."""
    return predicted(outputs.astype(np.float64) if isinstance(outputs, np.ndarray) else outputs.double(), data)[:, None]


@dataclass(frozen=True, repr=False)
class Prediction:
    """For each example: its row's number or its file's path, the name of its predicted class, and its scores."""

    examples: list[str]
    classes: np.ndarray
    # A column for each of `dataset.classes`. A row adds up to 1, less any share of the model's other outputs.
    scores: np.ndarray

    def __repr__(self) -> str:
        counts = (f"{name}: {count:,}" for name, count in Counter(self.classes.tolist()).most_common())
        return f"Prediction of {len(self.examples):,} examples ({listing(counts, 10)})"


class Certified(Certificate):
    """Has every field of the report, and can classify new data."""

    _classifier: Any = PrivateAttr()
    _weights: "Weights | None" = PrivateAttr(None)
    _request: Request = PrivateAttr()
    # A finished model, which answers for itself.
    _finished: Any = PrivateAttr(None)

    @classmethod
    def of(cls, certificate: Certificate, prior: Prior, *, with_weights: bool = True, compared: Any = None) -> Self:
        """Without `with_weights`, the prior's weights have a file already, and are not saved beside the certificate.

        `compared` is the model that a certificate with a `disagreement` is about.
        """
        certified, classifier = cls(**dict(certificate)), verifier.rebuild(certificate, prior)
        # A built-in stem is shared by the whole process, and the caller may change this one.
        shared = certificate.dim and is_built_in(certificate.model)
        certified._classifier = classifier = (copy.deepcopy(classifier) if shared else classifier).to("cpu")
        if certificate.loss in OF_NUMBERS:
            certified._classifier = followed_by(classifier, partial(_in_units, certificate.dataset))
        certified._weights = prior.weights if with_weights else None
        certified._request = prior.request(getattr(prior, "reader", prior.model), certificate.dataset.format)
        certified._finished = prior.model.asking if prior.setting == "held-out" else compared
        return certified

    @property
    def classifier(self) -> Any:
        """A `torch.nn.Module` from prepared inputs (see `prepare`) to logits, in the order of `dataset.classes`.

        For regression it gives one column of predictions.

        For a finished model it is that model itself, or with a `threshold` a function from data to classes.
        """
        if self._finished and self.threshold is not None:
            return lambda data: self.predict(data).classes
        return getattr(self._finished, "model", self._classifier)

    @property
    def threshold(self) -> float | None:
        """The log-odds over which the positive class is the answer, if the guarantee is for such a threshold."""
        return getattr(self.message.decoded(), "threshold", None)

    @property
    def unmet(self) -> list[str]:
        """A sentence for each requirement that could not be certified."""
        from pacbound.reporting.statements import unmet

        return unmet(self)

    def prepare(self, data: Any) -> Any:
        """New data as the tensor that `classifier` takes."""
        if self._finished:
            raise InputError("A finished model takes its inputs as they are, so there is nothing to prepare.")
        return evaluation.as_input(prepare_inputs(self.dataset, data, self._request).x)

    def predict(self, data: Any, device: str = "cpu") -> Any:
        """Classify a table, an array, an image or a folder, prepared exactly as the certified examples were.

        The result is a `Prediction`, or the `Values` of a regressor or a language model.
        """
        where, classes = evaluation.choose_device(device), self.dataset.classes
        if self.disagreement:
            from pacbound.format.finished.disagreement import ask

            source, _, answers = ask(self._finished, self.dataset, data)
            names, (logits, scores) = list(map(source.row_name, range(len(source)))), np.split(answers, 2, axis=1)
        else:
            inputs = prepare_inputs(self.dataset, data, self._request)
            with users_code("Running the model"):
                names, logits = inputs.names, evaluation.run(self._classifier.to(where), inputs.x, where, "Classifying")
            scores = np.split(inputs.x, 2, axis=1)[1] if self._finished else logits
            self._classifier.to("cpu")
        if not classes:
            values = logits[:, 0]
            if self.dataset.kind == "documents":
                values = BitsPerToken(self.dataset, self.model_options).of(logits, None)
            if not np.isfinite(values).all():
                raise InputError(f"The model's output is not finite for example {names[np.isfinite(values).argmin()]}.")
            return Values(names, values)
        chosen = evaluation.predict(np.asarray, logits, None).classes
        if (chosen < 0).any():
            raise InputError(f"The classifier's output is not finite for example {names[chosen.argmin()]}.")
        shares = scipy.special.softmax(scores, axis=1)[:, : len(classes)]
        return Prediction(names, np.array([*classes, OTHER_CLASS])[chosen], shares)

    def export(self, path: StrPath, dataset: Any = None, *, prepared: bool = False) -> None:
        """Write the classifier as .pt2 (torch.export), .onnx or .safetensors, by the suffix of `path`.

        A table's ONNX graph takes its raw columns, unless `prepared`. The `dataset` shows how categories are spelt.
        """
        from pacbound.exporting import export

        if self.dataset.kind == "documents":
            raise InputError(
                "A language model cannot be exported. Open it with pacbound.load, and use its `classifier`."
            )
        if self._finished:
            how = "" if self.threshold is None else f", with the threshold on its log-odds at {self.threshold:.6g}"
            raise InputError(f"This certificate is for a finished model. Deploy that model itself{how}.")
        export(self._classifier, self, as_path(path), dataset, prepared)

    def save(self, path: StrPath) -> None:
        if hasattr(self._finished, "stored"):
            files.write_bytes(as_path(path).parent / self.model.removeprefix("file:"), self._finished.stored)
        save(self, self._weights, as_path(path))

    def __repr__(self) -> str:
        return f"Certified(bound={self.bound:.4f}, model={self.model!r}, dataset={self.dataset.name!r}, n={self.n})"

    def __str__(self) -> str:
        from pacbound.reporting.wording import guarantee

        return guarantee(self)

    def _repr_html_(self) -> str:
        from pacbound.reporting.wording import as_html

        return as_html(self)


def save(certificate: Certificate, weights: "Weights | None", path: Path) -> None:
    """The prior's weights go first, so that no certificate is ever left without them."""
    if weights and certificate.prior and certificate.prior.weights_sha256:
        from pacbound.format.priors.weights import stored_name

        write_weights(weights, path.parent / stored_name(certificate.prior.weights_sha256))
    files.write_text(path, certificate.to_json())


def write_weights(weights: "Weights", path: Path) -> None:
    import safetensors.torch

    files.write_bytes(path, safetensors.torch.save(weights))
