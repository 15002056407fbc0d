"""Gradient boosting and extra trees, fitted by scikit-learn and then written as plain tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, HistGradientBoostingClassifier

from pacbound.format.priors.weights import Weights

# A forest's trees are fewer where they are large, so that its file stays near 15 MB.
_NODES, _TREES = 700_000, (40, 200)


def boosting(x: np.ndarray, y: np.ndarray, classes: int, rough: bool) -> Weights:
    present, counts = np.unique(y, return_counts=True)
    many = len(x) > 3000
    model: Any = HistGradientBoostingClassifier(
        learning_rate=0.08,
        max_iter=(300 if many else 80) if len(present) <= 10 else 60,
        max_leaf_nodes=24 if many else 6,
        min_samples_leaf=int(np.clip(len(x) // 30, 2, 20)),
        l2_regularization=1.0,
        max_features=0.5,
        early_stopping=bool(many and counts.min() >= 2 and len(present) < len(x) / 20),
        random_state=0,
    ).fit(x, y)
    # With two classes there is one logit, which is the second's.
    targets, start = present[-model.n_trees_per_iteration_ :], np.full(classes, -10.0)
    start[present], start[targets] = 0, model._baseline_prediction.ravel()
    return boosted_tensors(model, targets, start)


def boosted_tensors(model: Any, targets: Any, start: np.ndarray) -> Weights:
    """`targets` are the outputs that each stage's trees add to."""
    trees = [
        (n["feature_idx"], n["num_threshold"], n["left"], n["right"], n["is_leaf"] > 0, n["value"], target)
        for stage in model._predictors
        for n, target in zip((tree.nodes for tree in stage), targets, strict=True)
    ]
    return _as_tensors(trees, start, max(tree.get_max_depth() for stage in model._predictors for tree in stage))


def forest(x: np.ndarray, y: np.ndarray, classes: int, rough: bool) -> Weights:
    """Each tree votes for a class. With no `classes`, `y` holds numbers, and the trees' answers are averaged."""
    share = float(np.clip(2 / x.shape[1] ** 0.5, 0.1, 0.6)) if x.shape[1] < 300 else "sqrt"
    options = {"max_features": share, "min_samples_leaf": 1 + len(x) // 15_000, "max_depth": 32, "warm_start": True}
    kind = ExtraTreesClassifier if classes else ExtraTreesRegressor
    model = kind(_TREES[0], n_jobs=torch.get_num_threads(), random_state=0, **options).fit(x, y)
    if not rough and (count := min(_NODES // model.estimators_[0].tree_.node_count, _TREES[1])) > _TREES[0]:
        model.set_params(n_estimators=count).fit(x, y)
    grown, trees = [each.tree_ for each in model.estimators_], []
    for t in grown:
        value, vote = (1, model.classes_[t.value[:, 0].argmax(axis=1)]) if classes else (t.value[:, 0, 0], 1)
        trees.append(
            (t.feature, t.threshold, t.children_left, t.children_right, t.feature < 0, value / len(grown), vote)
        )
    return _as_tensors(trees, np.full(classes or 2, 0.01), max(t.max_depth for t in grown))


def _as_tensors(trees: Sequence[tuple[Any, ...]], start: np.ndarray, depth: int) -> Weights:
    """Each tree is its nodes' features, thresholds, left and right children, leaf flags, values and classes."""
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, left, right, leaf, value, target = (
        np.concatenate([np.broadcast_to(part, size) for part, size in zip(parts, sizes, strict=True)])
        for parts in zip(*trees, strict=True)
    )
    children = np.stack([left, right], axis=1) + np.repeat(roots, sizes)[:, None]
    # Rounded down, a threshold parts float32 values exactly as it did.
    rounded = threshold.astype(np.float32)
    arrays = {
        "roots": roots,
        "branches": np.where(leaf[:, None], np.arange(len(leaf))[:, None], children).ravel().astype(np.int32),
        "feature": np.where(leaf, 0, feature).astype(np.int32),
        "threshold": np.where(rounded > threshold, np.nextafter(rounded, -np.inf), rounded),
        "value": value.astype(np.float32),
        "target": target.astype(np.int32),
        "start": start.astype(np.float32),
        "depth": np.array(depth),
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
