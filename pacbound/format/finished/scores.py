"""The scores of torch modules and of boosters, which say nothing of what their outputs mean."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacbound.format import evaluation
from pacbound.format.data.arrays import channels_first
from pacbound.format.priors import user
from pacbound.format.support.errors import InputError

_RESHAPING = ("View", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "Alias", "UnsafeView", "Clone", "ToCopy")
_CLASSIFYING = ("binary", "multi", "reg:logistic", "cross_entropy")


def network_scores(model: nn.Module, inputs: Any, as_they_are: bool = False) -> np.ndarray:
    """A single output is the second class's logit, or its probability if it comes from a sigmoid."""
    if isinstance(inputs, list):
        raise InputError(
            "A torch module needs tensors. Give arrays, or a torch Dataset with the model's own transform."
        )
    x, like = np.asarray(inputs), next(model.parameters(), torch.empty(0))
    if x.dtype == np.uint8:
        x = channels_first(x)
    elif not (x.dtype.kind in "iu" and any("Embedding" in _kind(layer) for layer in model.modules())):
        x = x.astype(np.float32)

    def outputs(batch: Tensor) -> Tensor:
        found = user.first_tensor(model(batch.to(like.dtype) if batch.is_floating_point() else batch))
        return found.reshape(len(batch), -1).float()

    scores = evaluation.run(outputs, x, like.device, "")
    if scores.shape[1] > 1 or as_they_are:
        return scores
    with torch.inference_mode(False), torch.enable_grad():
        first = evaluation.as_input(x[:1], like.device)
        step = outputs(first.clone().requires_grad_(first.is_floating_point())).grad_fn
    while step and step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    return np.hstack([1 - scores if step and step.name().startswith("Sigmoid") else 0 * scores, scores])


def _kind(layer: nn.Module) -> str:
    return getattr(layer, "original_name", type(layer).__name__)


def is_boosted(model: Any) -> bool:
    """Or a vote among such models."""
    voters = list(getattr(model, "named_estimators", {}).values()) or [model]
    return all(type(each).__module__.startswith(("xgboost.", "lightgbm.")) for each in voters)


def booster_scores(model: Any, inputs: Any) -> np.ndarray:
    """XGBoost gives logits here and LightGBM probabilities. For two classes, both give only the second's."""
    if logits := hasattr(model, "inplace_predict"):
        objective = json.loads(model.save_config())["learner"]["objective"]["name"]
        scores = np.asarray(model.inplace_predict(inputs, predict_type="margin"))
    else:
        objective, scores = str(model.params.get("objective", "regression")), np.asarray(model.predict(inputs))
    if not objective.startswith(_CLASSIFYING):
        raise InputError(
            f"This booster's objective is {objective}. Give a function that turns its output into a class."
        )
    return np.stack([0 * scores if logits else 1 - scores, scores], axis=1) if scores.ndim == 1 else scores
