"""An ensemble of classical learners, mixed as cross-validation suggests. It is given only a prior split."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from pacbound.format import evaluation
from pacbound.format.layers.learners import LEARNERS
from pacbound.format.priors.weights import Weights
from pacbound.format.support import progress
from pacbound.priors.ensemble.smooth import KernelRidge, linear
from pacbound.priors.ensemble.trees import boosting, forest

Learner = Callable[[np.ndarray, np.ndarray, int, bool], Weights]
_FOLDS = 5
# Further folds are left out once so many examples have been predicted.
_ENOUGH = 2500
# How strongly the mix is held to equal parts, in examples. A member with less than `_LEAST` of it is dropped.
_PULL, _LEAST = 10.0, 0.04


def learners_for(width: int, classes: int, embedded: bool) -> dict[str, Learner]:
    """Trees gain nothing on a backbone's features, and boosting is slow with many columns and classes."""
    chosen: dict[str, Learner] = {"kernel": KernelRidge(), "linear": linear}
    chosen |= {} if embedded else {"forest": forest}
    return chosen | ({} if embedded or width * classes > 3000 or classes > 30 else {"boosting": boosting})


def fit_ensemble(learners: dict[str, Learner], x: np.ndarray, y: np.ndarray, class_weights: np.ndarray) -> Weights:
    """The examples come in random order."""
    learners, classes = dict(sorted(learners.items())), len(class_weights)
    logits, labels = _cross_validated(learners, x, y, classes)
    logits -= logits.mean(axis=1, keepdims=True)
    sharpness = np.array([_mix(each[:, :, None], labels, 0)[0][0] for each in np.moveaxis(logits, 2, 0)])
    parts, bias = _mix(logits * sharpness, labels, _PULL)
    kept = parts >= _LEAST * parts.sum()
    # Weighting a class in the loss would, at its optimum, raise that class's logit by the weight's logarithm.
    mixed = {"mix": (parts * sharpness)[kept], "bias": bias + np.log(class_weights)}
    weights = {name: torch.from_numpy(value).float() for name, value in mixed.items()}
    for name in itertools.compress(learners, kept):
        weights |= {f"{name}.{key}": value for key, value in learners[name](x, y, classes, False).items()}
    return weights


def logits_of(name: str, weights: Weights, x: np.ndarray) -> np.ndarray:
    return evaluation.run(LEARNERS[name](weights), x, torch.device("cpu"), "").astype(np.float64)


def _cross_validated(learners: dict[str, Learner], x: np.ndarray, y: np.ndarray, classes: int) -> tuple[Any, Any]:
    """Logits as (examples, classes, learners), and those examples' labels."""
    folds = np.array_split(np.arange(len(y)), _FOLDS)[: math.ceil(_ENOUGH * _FOLDS / len(y))]
    # A class with one example is missing whenever that example is held out.
    folds = [held for held in folds if len(held) and len(np.unique(np.delete(y, held))) > 1]
    logits = []
    for held in progress.track(folds, "Cross-validating"):
        rest = np.delete(x, held, axis=0), np.delete(y, held)
        logits.append([logits_of(name, fit(*rest, classes, True), x[held]) for name, fit in learners.items()])
    return np.concatenate([np.stack(each, axis=2) for each in logits]), y[np.concatenate(folds)]


def _mix(logits: np.ndarray, labels: np.ndarray, pull: float) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative parts for the learners, and a bias for each class, by penalised log loss."""
    _, classes, count = logits.shape
    even, wanted = np.full(count, 1 / count), labels[:, None] == np.arange(classes)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        parts, bias = values[:count], values[count:]
        logs = log_softmax(logits @ parts + bias, axis=1)
        excess = np.exp(logs) - wanted
        penalty = (pull + 0.01) * np.square(parts - even).sum() + 5 * np.square(bias).sum()
        slopes = np.tensordot(excess, logits) + 2 * (pull + 0.01) * (parts - even), excess.sum(axis=0) + 10 * bias
        return penalty - logs[wanted].sum(), np.concatenate(slopes)

    limits = [(1e-3, None)] * count + [(None, None)] * classes
    found = minimize(loss, np.pad(even, (0, classes)), jac=True, bounds=limits, method="L-BFGS-B").x
    return found[:count], found[count:]
