"""An ensemble as a prior. Of the task, only the prior split and the schema that was fitted on it are used."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pacbound.format import evaluation
from pacbound.format.data.task import UNKNOWN, Task
from pacbound.format.names import is_hub
from pacbound.format.priors.base import Prior
from pacbound.format.priors.fitted import Fitted, Standardized
from pacbound.format.priors.named import Named
from pacbound.format.support.errors import InputError
from pacbound.priors.options import PriorOptions
from pacbound.priors.pretrained import from_hub
from pacbound.priors.weighting import class_weights
from pacbound.training.features import StoredFeatures


def fit_prior(task: Task, options: PriorOptions, device: torch.device, *_: object) -> Prior:
    # scikit-learn takes a second to import.
    from pacbound.priors.ensemble.mixing import fit_ensemble, learners_for
    from pacbound.priors.ensemble.regressors import fit_regressors

    backbone, x, y = training_rows(task, options, device)
    if task.info.target:
        centre, spread = task.info.target
        return Fitted(task.info, backbone, fit_regressors(x, (y - centre) / spread, embedded=backbone is not None))
    weights = class_weights(options.class_weight, task.info.classes, y)
    learners = learners_for(x.shape[1], len(weights), embedded=backbone is not None)
    if isinstance(backbone, Named):
        # Standardised features point almost the way that the features do, so the names' head serves as it is.
        names = {"weight": backbone.head / x.shape[1] ** 0.5, "bias": torch.zeros(len(weights))}
        learners["names"] = lambda *_: names
    return Fitted(task.info, backbone, fit_ensemble(learners, x, y, weights))


def training_rows(task: Task, options: PriorOptions, device: torch.device) -> tuple[Any, np.ndarray, np.ndarray]:
    """Any backbone, and the split's examples as rows of features with their labels."""
    assert task.prior
    backbone: Any = from_hub(task, replace(options, tune=None)) if is_hub(options.model) else None
    if backbone:
        x = Standardized()(StoredFeatures(device).of(backbone.stem_at(0), task.prior.x).cpu())
    else:
        x = evaluation.as_input(task.prior.x).flatten(1).float()
    known = (task.prior.y != UNKNOWN) | (not task.info.classes)
    if len(np.unique(task.prior.y[known])) < 2 or known.sum() < 10:
        raise InputError(
            f"The {known.sum()} examples of {task.info.name} that are left to train on are too few or alike."
        )
    return backbone, x.numpy()[known], task.prior.y[known]
