"""Signs in boosted trees that bin their columns first: scikit-learn's, XGBoost's and LightGBM's."""

import json
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import pdtrc

from pacbound.guards.fitted_on.parts import Part
from pacbound.guards.fitted_on.statistics import LEVEL, has_extremes
from pacbound.guards.fitted_on.trees import OFTEN, filled_alike, halfway, recurrence
from pacbound.guards.overlap import chance_so_even

_ROUNDS = 100


def same_leaves(part: Part) -> bool:
    """Only the first tree is read, since XGBoost keeps weights, which are equal for all rows only at the start."""
    model = part.model
    if part.comes_from("xgboost"):
        import xgboost

        data = xgboost.DMatrix(part.inputs, enable_categorical=True, missing=getattr(model, "missing", np.nan))
        tree = _xgboost_trees(model, 1)[0]
        reached = _xgboost(model)[:1].predict(data, pred_leaf=True, validate_features=False)
        leaves, weights = np.array(tree["left_children"]) < 0, np.array(tree["sum_hessian"])
        then = np.rint(weights[leaves] * len(reached) / weights[0])
    elif part.comes_from("lightgbm"):
        nodes = [node for node in _lightgbm_nodes(_lightgbm(model, 1)["tree_info"][:1]) if "leaf_index" in node]
        reached = model.predict(part.inputs, pred_leaf=True, num_iteration=1)
        leaves = np.ones(len(nodes), bool)
        then = np.array([node["leaf_count"] for node in sorted(nodes, key=lambda node: node["leaf_index"])])
    elif hasattr(model, "_bin_mapper"):
        # These trees have no `apply`, so a copy is made to predict each leaf's number.
        first = copy(model._predictors[0][0])
        first.nodes = first.nodes.copy()
        first.nodes["value"] = np.arange(len(first.nodes))
        x = model._preprocess_X(part.inputs, reset=False)
        reached = first.predict(x, *model._bin_mapper.make_known_categories_bitsets(), n_threads=1)
        leaves = first.nodes["is_leaf"] > 0
        then = first.nodes["count"][leaves]
    else:
        return False
    reached = reached.toarray() if sparse.issparse(reached) else reached
    now = np.bincount(reached.reshape(len(reached), -1)[:, 0].astype(int), minlength=len(leaves))
    return filled_alike(part, then.astype(int), now[leaves])


def splits_from_rows(part: Part) -> bool:
    model = part.model
    if sparse.issparse(part.inputs):
        return False
    if part.comes_from("xgboost"):
        splits = {
            (j, threshold)
            for tree in _xgboost_trees(model, _ROUNDS)
            for j, threshold, left in zip(
                tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
            )
            if left >= 0
        }
        return _taken_from(part.x, splits)
    if part.comes_from("lightgbm"):
        dump = _lightgbm(model, _ROUNDS)
        ranges = [dump["feature_infos"].get(name, {}) for name in dump["feature_names"]]
        extremes = np.array([[each.get(end, np.nan) for end in ("min_value", "max_value")] for each in ranges], float)
        numeric = [node for node in _lightgbm_nodes(dump["tree_info"]) if node.get("decision_type") == "<="]
        splits = {(node["split_feature"], node["threshold"]) for node in numeric}
        return has_extremes(part.x, extremes) or _taken_from(part.x, splits)
    if hasattr(model, "_bin_mapper"):
        edges = model._bin_mapper.bin_thresholds_
        splits = {
            (j, edge) for j in np.flatnonzero(~model._bin_mapper.is_categorical_.astype(bool)) for edge in edges[j]
        }
        return _taken_from(model._preprocess_X(part.inputs, reset=False), splits)
    return False


def _taken_from(x: np.ndarray, splits: set[tuple[int, float]]) -> bool:
    """The edge of a bin is a value from training, or lies halfway between two that are next to each other."""
    x, ordered = x.astype("float32"), sorted(splits)
    columns = {j: np.sort(x[:, j]) for j in {j for j, _ in splits}}
    edges = [(columns[j], np.float32(edge)) for j, edge in ordered]
    draws = np.array([values.searchsorted(edge, "right") - values.searchsorted(edge) for values, edge in edges], int)
    by_column = {j: recurrence(values) for j, values in columns.items()}
    chances = np.array([by_column[j] for j, _ in ordered])
    hits = np.sum(draws[chances <= OFTEN] == 1)
    if hits and pdtrc(hits - 1, 1.5 * chances[chances <= OFTEN].sum() + 1) < LEVEL:
        return True
    # One column's edges may be values while the others' are midpoints, so each column is also judged alone.
    groups = [draws, *np.split(draws, np.flatnonzero(np.diff([j for j, _ in ordered])) + 1)]
    return min(map(chance_so_even, groups)) < LEVEL or halfway(x, ((j, edge, columns[j]) for j, edge in ordered))


def _xgboost(model: Any) -> Any:
    return model.get_booster() if hasattr(model, "get_booster") else model


def _xgboost_trees(model: Any, rounds: int) -> list[dict[str, Any]]:
    booster = _xgboost(model)
    saved = json.loads(booster[: min(rounds, booster.num_boosted_rounds())].save_raw("json"))
    trees = saved["learner"]["gradient_booster"]
    return trees.get("gbtree", trees)["model"]["trees"]


def _lightgbm(model: Any, rounds: int) -> dict[str, Any]:
    return getattr(model, "booster_", model).dump_model(num_iteration=rounds)


def _lightgbm_nodes(trees: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    waiting = [tree["tree_structure"] for tree in trees]
    while waiting:
        yield (node := waiting.pop())
        waiting += [node[side] for side in ("left_child", "right_child") if side in node]
