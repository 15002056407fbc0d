"""An ensemble that predicts a number, as its second output less its first. It is given only a prior split."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from pacbound.format.priors.weights import Weights
from pacbound.priors.ensemble.mixing import logits_of
from pacbound.priors.ensemble.trees import boosted_tensors, forest

_MOST_HELD, _LEAST = 2500, 0.02


def fit_regressors(x: np.ndarray, y: np.ndarray, embedded: bool) -> Weights:
    """`y` is standardised, and the examples come in random order. The first of them decide the mix."""
    learners: dict[str, Callable[..., Weights]] = {"averaged": partial(forest, classes=0), "boosting": _boosting}
    learners, held = ({} if embedded else learners) | {"linear": _linear}, min(len(y) // 4, _MOST_HELD)
    tried = (logits_of(name, fit(x[held:], y[held:], rough=True), x[:held]) for name, fit in learners.items())
    answers, even = np.hstack([np.diff(each) for each in tried]), np.full(len(learners), 1 / len(learners))
    parts = minimize(
        lambda parts: np.hypot(answers @ parts - y[:held], 0.01).mean() + np.square(parts - even).sum() / held,
        even,
        bounds=[(0, None)] * len(learners),
    ).x
    kept = parts >= min(_LEAST, parts.max())
    weights = {"mix": torch.from_numpy(parts[kept]).float(), "bias": torch.zeros(2)}
    for name in np.array(list(learners))[kept]:
        weights |= {f"{name}.{key}": value for key, value in learners[name](x, y, rough=False).items()}
    return weights


def _boosting(x: np.ndarray, y: np.ndarray, rough: bool) -> Weights:
    many = len(x) > 3000
    model = HistGradientBoostingRegressor(
        loss="absolute_error",
        max_iter=400 if many else 120,
        max_leaf_nodes=31 if many else 8,
        min_samples_leaf=int(np.clip(len(x) // 30, 2, 20)),
        early_stopping=False,
        random_state=0,
    ).fit(x, y)
    return boosted_tensors(model, [1], np.array([0, model._baseline_prediction.item()]))


def _linear(x: np.ndarray, y: np.ndarray, rough: bool) -> Weights:
    model = RidgeCV(np.logspace(-2, 4, 13)).fit(x.astype(np.float64), y)
    weight, bias = np.stack([0 * model.coef_, model.coef_]), np.array([0, model.intercept_])
    return {"weight": torch.from_numpy(weight).float(), "bias": torch.from_numpy(bias).float()}
