"""Signs in what an estimator stores: means, extremes, counts, rows and coefficients."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtr
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from pacbound.guards.fitted_on.parts import Part, as_positions
from pacbound.guards.overlap import chance_so_even, unusual_overlap

# A model has many parts and each has several signs, so one sign must be this unlikely on fresh rows.
LEVEL = 1e-6
_COLUMNS = 40


def same_means(part: Part) -> bool:
    if not (stored := _stored_means(part)):
        return False
    means, x = stored
    chance = 1.0
    for j, column in zip(*_fullest(x), strict=True):
        column = column[~np.isnan(column)]
        if len(values := np.unique(column)) < 2:
            continue
        error, gap = column.std() / np.sqrt(len(column)), abs(column.mean() - means[j])
        if not gap <= 1e-3 * error + 1e-6 * abs(means[j]):
            return False
        # Tables that were each centred have equal means, and so may rounded ones, whose means lie on a grid.
        if abs(means[j]) > 1e-3 * error:
            chance *= min(1, max(gap, np.diff(values).min() / len(column)) / error)
    return chance < LEVEL


def _stored_means(part: Part) -> tuple[np.ndarray, Any] | None:
    """The means of the columns in training, and the matrix that should have them."""
    model = part.model
    if isinstance(model, TfidfVectorizer | TfidfTransformer):
        present, smoothing = model.transform(part.inputs) != 0, model.smooth_idf
        return (np.exp(1 - model.idf_) * (present.shape[0] + smoothing) - smoothing) / present.shape[0], present
    if hasattr(model, "feature_count_"):
        x = part.x if getattr(model, "binarize", None) is None else part.x > model.binarize
        return model.feature_count_.sum(axis=0) / model.class_count_.sum(), x
    if hasattr(model, "theta_"):
        return np.average(model.theta_, axis=0, weights=model.class_count_), part.x
    if hasattr(model, "means_"):
        return model.priors_ @ model.means_, part.x
    means = model.statistics_ if getattr(model, "strategy", None) == "mean" else getattr(model, "mean_", None)
    return None if means is None else (means, part.x)


def _fullest(x: Any) -> tuple[np.ndarray, np.ndarray]:
    """The columns with the fewest zeros, by number and as dense rows."""
    chosen = np.argsort(-np.asarray((x != 0).sum(axis=0)).ravel(), kind="stable")[:_COLUMNS]
    return chosen, (x[:, chosen].toarray() if sparse.issparse(x) else x[:, chosen]).T.astype(float)


def same_extremes(part: Part) -> bool:
    model = part.model
    return hasattr(model, "data_min_") and has_extremes(part.x, np.column_stack([model.data_min_, model.data_max_]))


def has_extremes(x: np.ndarray, extremes: np.ndarray) -> bool:
    """`extremes` has a least and a greatest value for each column."""
    x, extremes = x.astype("float32"), extremes.astype("float32")
    # Tables that were each scaled to a range both reach its ends once.
    telling = ~np.isin(extremes, (-1, 0, 1)) & ~np.isnan(extremes)
    draws = np.column_stack([(x == end).sum(axis=0) for end in extremes.T])
    if chance_so_even(draws[telling]) < LEVEL:
        return True
    telling &= np.array([len(np.unique(column)) > 0.9 * len(x) for column in x.T])[:, None]
    rows = {np.argmax(x[:, j] == extremes[j, end]) for j, end in np.argwhere(telling)}
    return len(rows) >= 6 and bool(np.all(draws[telling] == 1))


def same_rare_words(part: Part) -> bool:
    model = part.model
    if isinstance(model, TfidfVectorizer | TfidfTransformer):
        x, rare = model.transform(part.inputs), model.idf_ == model.idf_.max()
    elif hasattr(model, "feature_count_"):
        x, rare = part.x, model.feature_count_.sum(axis=0) == 1
    else:
        return False
    present = sparse.csr_array(x[:, rare] != 0)
    draws = present.sum(axis=0)
    # One text that recurs brings all of its rare words with it.
    return int(np.count_nonzero(present.sum(axis=1))) >= 20 and chance_so_even(draws) < LEVEL


def stored_rows(part: Part) -> bool:
    for name in ("_fit_X", "X_fit_", "X_train_", "X_", "support_vectors_"):
        if (stored := getattr(part.model, name, None)) is not None:
            rows, others = part.x, Part(None, stored, None).x
            if sparse.issparse(rows) or sparse.issparse(others):
                directions = np.random.default_rng(0).normal(size=(rows.shape[1], 3))
                rows, others = rows @ directions, others @ directions
            # Earlier steps may round differently in `fit_transform` and in `transform`.
            rows, others = rows.astype("float32"), others.astype("float32")
            return unusual_overlap(rows, others, selected=name == "support_vectors_") > 0
    return False


def zero_gradient(part: Part) -> bool:
    """On fresh rows the whitened gradient's squared length is about chi-squared, or longer."""
    model = part.model
    if not isinstance(model, LogisticRegression) or part.labels is None:
        return False
    y = as_positions(part.labels, model.classes_)
    residuals = model.predict_proba(part.inputs)[:, -1] - (y == len(model.classes_) - 1)
    residuals *= compute_sample_weight(model.class_weight, model.classes_[y])
    chosen, columns = _fullest(part.x)
    strength = np.mean(model.alpha_) if hasattr(model, "alpha_") else model.alpha
    # The older option `C` takes the place of `alpha` when it is set.
    if not isinstance(getattr(model, "C", ""), str):
        strength = 1 / model.C
    scores = (columns * residuals).T + strength * model.coef_[-1, chosen] / len(y)
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-300)
    solution, _, rank, _ = np.linalg.lstsq(scores, np.ones(len(y)), rcond=1e-6)
    # A few kinds of row can recur in equal proportions, and a stratified split fixes one direction of the gradient.
    varied = rank > 2 and len(np.unique(residuals)) > 3 * rank
    return bool(varied and chdtr(rank - 1, np.sum((scores @ solution) ** 2)) < LEVEL)
