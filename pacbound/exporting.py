"""The certified classifier in formats that other programs run."""

import logging
import warnings
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from pacbound import files
from pacbound.core import evaluation
from pacbound.core.certificate import Certificate
from pacbound.errors import InputError, require
from pacbound.models import user
from pacbound.models.classifier import Classifier
from pacbound.models.weights import weights_of

_BATCH_AXIS = ({0: torch.export.Dim.DYNAMIC},)


def export(classifier: Classifier, certificate: Certificate, path: Path) -> None:
    writers = {".pt2": _write_pt2, ".onnx": _write_onnx, ".safetensors": _write_safetensors}
    if (write := writers.get(path.suffix.lower())) is None:
        raise InputError(f"Cannot tell a format from the name {path.name}. End it in {', '.join(writers)}.")
    with files.replacing(path) as scratch, user.users_code(f"Exporting to {path.suffix}"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        write(classifier.cpu(), user.probe(certificate.dataset), certificate, scratch)


def _write_pt2(classifier: Classifier, example: Tensor, certificate: Certificate, path: Path) -> None:
    program = torch.export.export(classifier, (example,), dynamic_shapes=_BATCH_AXIS)
    # On another batch size than it was traced with: tracing can freeze a branch or a shape without saying so.
    with evaluation.exact():
        expected, found = classifier(example[1:4]), program.module()(example[1:4])
    if not torch.allclose(found, expected, rtol=0, atol=evaluation.NEAR_TIE * float(expected.abs().max())):
        raise InputError("The exported program does not give the certified classifier's outputs, so it was not saved.")
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={"certificate.json": certificate.to_json()})


def _write_onnx(classifier: Classifier, example: Tensor, certificate: Certificate, path: Path) -> None:
    require("onnxscript", "onnx")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        classifier, (example,), dynamic_shapes=_BATCH_AXIS, input_names=["x"], output_names=["logits"], verbose=False
    )
    assert program is not None
    program.model.metadata_props["certificate"] = certificate.to_json()
    program.save(path, external_data=False)


def _write_safetensors(classifier: Classifier, example: Tensor, certificate: Certificate, path: Path) -> None:
    """Under the names of the model's own state dict, where the classifier is that model and nothing more."""
    if any(isinstance(part, user.Logits) and part.columns and not part.others for part in classifier.modules()):
        raise InputError(
            "The model has more outputs than the data has classes, and only those for the classes are certified. "
            "Its weights alone would be another classifier: export to .pt2 or .onnx."
        )
    module = classifier.body if classifier.stem is None else nn.Sequential(classifier.stem, classifier.body)
    weights = weights_of(module.network if isinstance(module, user.Logits) else module)
    path.write_bytes(safetensors.torch.save(weights, {"certificate": certificate.to_json()}))
