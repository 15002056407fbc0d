"""Logistic regression and kernel ridge regression. Each picks its few settings on the examples that it is given."""

import warnings

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from pacbound.format.priors.weights import Weights

# Settings are chosen on so many examples, and a kernel has at most so many centres.
_TRIAL, _CENTRES = 600, 3000
_RIDGES = torch.logspace(-3, 1.5, 10, dtype=torch.float64)


def linear(x: np.ndarray, y: np.ndarray, classes: int, rough: bool) -> Weights:
    centre, scale = _scaling(x)
    z = (x - centre) * scale
    trial = torch.from_numpy(z[:_TRIAL]).double()
    ridge = _best_ridge(trial @ trial.T / z.shape[1], y[:_TRIAL], classes)[1] * z.shape[1]
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(C=float(np.clip(8 / ridge, 0.003, 1)), max_iter=200, tol=1e-3).fit(z, y)
    weight, bias, targets = (
        np.zeros((classes, x.shape[1])),
        np.full(classes, -10.0),
        model.classes_[-len(model.coef_) :],
    )
    bias[model.classes_] = 0
    weight[targets] = model.coef_ * scale
    bias[targets] = model.intercept_ - weight[targets] @ centre
    return {"weight": torch.from_numpy(weight).float(), "bias": torch.from_numpy(bias).float()}


class KernelRidge:
    """Its width and its ridge are chosen once, by leave-one-out error, and kept for every later fit."""

    def __init__(self) -> None:
        self._chosen: tuple[float, float] | None = None

    def __call__(self, x: np.ndarray, y: np.ndarray, classes: int, rough: bool) -> Weights:
        scale = torch.from_numpy(_scaling(x)[1])
        z = (torch.from_numpy(x) * scale).double()
        gamma, ridge = self._chosen = self._chosen or _choose(z[:_TRIAL], y[:_TRIAL], classes, len(z))
        targets = functional.one_hot(torch.from_numpy(y), classes).double()
        bias = targets.mean(dim=0)
        centres = z if len(z) <= _CENTRES else z[: _CENTRES // 2]
        left = _kernel(centres, centres, gamma)
        if len(centres) == len(z):
            left.diagonal().add_(ridge)
            right = targets - bias
        else:
            # Only some examples are centres, and all of them are fitted (Nystrom's method).
            left.mul_(ridge).diagonal().add_(1e-5)
            right = 0 * targets[: len(left)]
            for rows, wanted in zip(z.split(4096), (targets - bias).split(4096), strict=True):
                part = _kernel(rows, centres, gamma)
                left, right = left.addmm_(part.T, part), right.addmm_(part.T, wanted)
        weight = torch.cholesky_solve(right, torch.linalg.cholesky(left)).T.contiguous()
        return {
            "scale": scale,
            "centres": centres.float(),
            "gamma": torch.tensor(gamma),
            "weight": weight,
            "bias": bias,
        }


def _choose(z: Tensor, y: np.ndarray, classes: int, examples: int) -> tuple[float, float]:
    spread = float(z.var(dim=0).sum()) + 1e-9
    tried = [(*_best_ridge(_kernel(z, z, width / spread), y, classes), width) for width in (0.15, 0.5, 1.5, 4.5)]
    _, ridge, width = min(tried)
    # More examples can afford a narrower kernel.
    return width / spread * (min(examples, _CENTRES) / len(z)) ** 0.3, ridge


def _best_ridge(gram: Tensor, y: np.ndarray, classes: int) -> tuple[float, float]:
    """The least leave-one-out squared error, in closed form, and the ridge that gives it."""
    targets = functional.one_hot(torch.from_numpy(y), classes).double()
    values, vectors = torch.linalg.eigh(gram)
    turned, inverses = vectors.T @ (targets - targets.mean(dim=0)), 1 / (values.clamp(min=0) + _RIDGES[:, None])
    residuals = (vectors @ (inverses[:, :, None] * turned)) / (inverses @ vectors.square().T)[:, :, None]
    best = residuals.square().mean(dim=(1, 2)).min(dim=0)
    return float(best.values), float(_RIDGES[best.indices])


def _kernel(a: Tensor, b: Tensor, gamma: float) -> Tensor:
    """In place, since for these sizes a new matrix takes as long as the products."""
    exponents = torch.addmm(b.square().sum(dim=1), a, b.T, beta=-gamma, alpha=2 * gamma)
    return exponents.sub_(a.square().sum(dim=1, keepdim=True), alpha=gamma).clamp_(max=0).exp_()


def _scaling(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns that vary little, such as a rare category or a corner pixel, are not blown up to full size."""
    spread = x.std(axis=0)
    return x.mean(axis=0), 1 / np.maximum(spread, min(0.7, max(float(spread.max()), 1e-6))).astype(np.float32)
