"""Running an export against the classifier that it was made from."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pacbound.format import evaluation
from pacbound.format.models.network import Classifier
from pacbound.format.support.errors import InputError
from pacbound.format.support.libraries import require


def check(classifier: Classifier, exported: Callable[[Tensor], Tensor], example: Tensor) -> None:
    """On other inputs and batch sizes than it was traced with: tracing can freeze a branch without saying so."""
    others = [example[1:4], example[:1]] + ([] if example.dtype == torch.int64 else [example[:2] * 4 - 2])
    for x in others:
        with evaluation.exact():
            found = exported(x.clone())
        check_logits(classifier, x, found)


def check_logits(classifier: Classifier, x: Tensor, found: Tensor) -> None:
    with evaluation.exact():
        expected = classifier(x.clone())
    tolerance = 10 * evaluation.NEAR_TIE * float(evaluation.unmasked(expected).nan_to_num().abs().max()) + 1e-6
    if found.shape != expected.shape or not torch.allclose(found, expected, 1e-5, tolerance, equal_nan=True):
        raise InputError("The export does not give the certified classifier's outputs, so it was not saved.")


def onnx_session(content: bytes) -> Any:
    return require("onnxruntime", "onnx").InferenceSession(content, providers=["CPUExecutionProvider"])
