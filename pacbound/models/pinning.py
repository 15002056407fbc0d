"""How a certificate knows its declared model again: by the shapes of its weights, and by what the classifier computes.

Neither depends on how the model's code is written, so a refactoring or a new release of its library changes nothing.
"""

import hashlib
import math

import numpy as np
import torch
from torch import nn

from pacbound.core import evaluation
from pacbound.core.certificate import DatasetInfo, ProbeLogits
from pacbound.core.seeds import Stream
from pacbound.models.user import users_code

_INPUTS, _LOGITS = 6, 8
_TOLERANCE = 10 * evaluation.NEAR_TIE


def shapes_sha256(network: nn.Module) -> str:
    return hashlib.sha256(repr([tuple(parameter.shape) for parameter in network.parameters()]).encode()).hexdigest()


def probe_logits(classifier: nn.Module, data: DatasetInfo, device: torch.device) -> ProbeLogits:
    """None stands for a logit that is not finite, or that rests on a near-tie inside the network."""
    with evaluation.caution():
        logits = _logits(classifier, data, device).tolist()
    return tuple(tuple(float(f"{value:.6g}") if math.isfinite(value) else None for value in row) for row in logits)


def computes_the_same(
    claim: ProbeLogits | None, classifier: nn.Module, data: DatasetInfo, device: torch.device
) -> bool:
    found = _logits(classifier, data, device)
    if [len(row) for row in claim or ()] != [len(row) for row in found]:
        return False
    claimed = np.array(claim, np.float64)
    known = ~np.isnan(claimed)
    return bool((abs(found - claimed)[known] <= _TOLERANCE * abs(claimed[known]).max(initial=1e-30)).all())


def _logits(classifier: nn.Module, data: DatasetInfo, device: torch.device) -> np.ndarray:
    """On made-up inputs: pixels, the tokens 0 and 1, or floats of which half are positive and half of either sign."""
    values = Stream(0, "probe logits").uniform(_INPUTS, *data.input_shape)
    if data.input_dtype == "float32":
        values[::2] = 6 * values[::2] - 3
    x = (values * {"uint8": 256, "int64": 2, "float32": 1}[data.input_dtype]).astype(data.input_dtype)
    with users_code("Running the model"):
        return evaluation.run(lambda batch: classifier(batch)[:, :_LOGITS], x, device, "")
