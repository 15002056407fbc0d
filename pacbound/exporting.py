"""The certified classifier in formats that other programs run."""

import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from pacbound import files
from pacbound.format import evaluation
from pacbound.format.certificate import Certificate
from pacbound.format.models.network import Classifier
from pacbound.format.priors import user
from pacbound.format.priors.weights import weights_of
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.libraries import require
from pacbound.format.support.modules import copy_of

_BATCH_AXIS = ({0: torch.export.Dim.DYNAMIC},)


def export(classifier: Classifier, certificate: Certificate, path: Path) -> None:
    writers = {".pt2": _write_pt2, ".onnx": _write_onnx, ".safetensors": _write_safetensors}
    if (write := writers.get(path.suffix.lower())) is None:
        raise InputError(f"Cannot tell a format from the name {path.name}. End it in {', '.join(writers)}.")
    example = user.probe(certificate.dataset)
    with files.replacing(path) as scratch, users_code(f"Exporting to {path.suffix}"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Torch's own writer aborts the process on a full disk, so each export is made in memory.
        scratch.write_bytes(write(classifier.cpu(), example, certificate))


def _check(classifier: Classifier, exported: Callable[[Tensor], Tensor], example: Tensor) -> None:
    """On other inputs and batch sizes than it was traced with: tracing can freeze a branch without saying so."""
    others = [example[1:4], example[:1]] + ([] if example.dtype == torch.int64 else [example[:2] * 4 - 2])
    for x in others:
        with evaluation.exact():
            expected, found = classifier(x.clone()), exported(x.clone())
        tolerance = 10 * evaluation.NEAR_TIE * float(evaluation.unmasked(expected).nan_to_num().abs().max()) + 1e-6
        if found.shape != expected.shape or not torch.allclose(found, expected, 1e-5, tolerance, equal_nan=True):
            raise InputError("The export does not give the certified classifier's outputs, so it was not saved.")


def _write_pt2(classifier: Classifier, example: Tensor, certificate: Certificate) -> bytes:
    program, file = torch.export.export(classifier, (example,), dynamic_shapes=_BATCH_AXIS), io.BytesIO()
    torch.export.save(program, file, extra_files={"certificate.json": certificate.to_json()})
    _check(classifier, torch.export.load(io.BytesIO(file.getvalue())).module(), example)
    return file.getvalue()


def _write_onnx(classifier: Classifier, example: Tensor, certificate: Certificate) -> bytes:
    runtime = require("onnxruntime", "onnx")
    require("onnxscript", "onnx")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        classifier, (example,), dynamic_shapes=_BATCH_AXIS, input_names=["x"], output_names=["logits"], verbose=False
    )
    assert program is not None
    program.model.metadata_props["certificate"] = certificate.to_json()
    content = program.model_proto.SerializeToString()
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    _check(classifier, lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), example)
    return content


def _write_safetensors(classifier: Classifier, example: Tensor, certificate: Certificate) -> bytes:
    """Under the names of the model's own state dict, where the classifier is that model and nothing more."""
    if any(isinstance(part, user.Logits) and part.columns and not part.others for part in classifier.modules()):
        raise InputError(
            "The model has more outputs than the data has classes, and only those for the classes are certified. "
            "Its weights alone would be another classifier: export to .pt2 or .onnx."
        )
    module = classifier.body if classifier.stem is None else nn.Sequential(classifier.stem, classifier.body)
    named = module.network if isinstance(module, user.Logits) else module
    content = safetensors.torch.save(weights_of(named), {"certificate": certificate.to_json()})
    copies: dict[int, nn.Module] = {}
    again = copy_of(classifier, copies)
    copy_of(named, copies).load_state_dict(safetensors.torch.load(content))
    _check(classifier, again, example)
    return content
