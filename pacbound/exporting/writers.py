"""Each file format's writer, for a classifier that takes prepared inputs."""

import io
import logging

import safetensors.torch
import torch
from torch import Tensor, nn

from pacbound.exporting.checking import check, onnx_session
from pacbound.format.certificate import Certificate
from pacbound.format.models.network import Classifier
from pacbound.format.priors import user
from pacbound.format.priors.weights import weights_of
from pacbound.format.support.errors import InputError
from pacbound.format.support.libraries import require
from pacbound.format.support.modules import copy_of

_BATCH_AXIS = ({0: torch.export.Dim.DYNAMIC},)


def write_pt2(classifier: Classifier, example: Tensor, certificate: Certificate) -> bytes:
    program, file = torch.export.export(classifier, (example,), dynamic_shapes=_BATCH_AXIS), io.BytesIO()
    torch.export.save(program, file, extra_files={"certificate.json": certificate.to_json()})
    check(classifier, torch.export.load(io.BytesIO(file.getvalue())).module(), example)
    return file.getvalue()


def write_onnx(classifier: Classifier, example: Tensor, certificate: Certificate) -> bytes:
    require("onnxruntime", "onnx")
    require("onnxscript", "onnx")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        classifier, (example,), dynamic_shapes=_BATCH_AXIS, input_names=["x"], output_names=["logits"], verbose=False
    )
    assert program is not None
    program.model.metadata_props["certificate"] = certificate.to_json()
    content = program.model_proto.SerializeToString()
    session = onnx_session(content)
    check(classifier, lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), example)
    return content


def write_safetensors(classifier: Classifier, example: Tensor, certificate: Certificate) -> bytes:
    """Under the names of the model's own state dict, where the classifier is that model and nothing more."""
    if not certificate.dataset.classes:
        raise InputError("A regressor's weights alone lack the target's scale. Export to .pt2 or .onnx.")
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
    check(classifier, again, example)
    return content
