"""The estimators inside a model, each with the rows as it receives them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaseEnsemble, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

# Folds, bags and one-against-the-rest models are fitted on much the same rows, so a few speak for all.
_ALIKE = 3


@dataclass(frozen=True)
class Part:
    model: Any
    inputs: Any
    labels: np.ndarray | None

    @cached_property
    def x(self) -> Any:
        """The inputs as floats, dense or sparse, with NaN for a table's columns of text."""
        if sparse.issparse(self.inputs):
            return sparse.csr_array(self.inputs, dtype=float)
        if hasattr(self.inputs, "iloc"):
            columns = [column for _, column in self.inputs.items()]
            missing = np.full(len(self.inputs), np.nan)
            return np.column_stack([c.astype(float) if c.dtype.kind in "biuf" else missing for c in columns])
        return np.asarray(self.inputs, dtype=float)

    def comes_from(self, library: str) -> bool:
        return any(kind.__module__.partition(".")[0] == library for kind in type(self.model).__mro__)


def parts(model: Any, inputs: Any, labels: np.ndarray | None) -> Iterator[Part]:
    part = Part(model, inputs, labels)
    # A frozen estimator passes on the fields of the one inside it, which should be the one that is named.
    if isinstance(model, FrozenEstimator):
        yield from parts(model.estimator, inputs, labels)
    elif isinstance(model, BaseEstimator) or part.comes_from("xgboost") or part.comes_from("lightgbm"):
        yield part
        with suppress(Exception):
            for inner in _inside(model, inputs, labels):
                yield from parts(*inner)


def as_positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's place among the classes. Numbers are compared as numbers, since 1 may be written as 1.0."""
    read = float if classes.dtype.kind in "iuf" else str
    places = {read(name): place for place, name in enumerate(classes)}
    names, which = np.unique(labels, return_inverse=True)
    return np.array([places.get(read(name), -1) for name in names])[which]


def _inside(model: Any, inputs: Any, labels: np.ndarray | None) -> Iterator[tuple[Any, Any, np.ndarray | None]]:
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            yield step, inputs, labels
            inputs = step.transform(inputs) if hasattr(step, "transform") else inputs
        yield model.steps[-1][1], inputs, labels
    elif isinstance(model, ColumnTransformer):
        for _, step, columns in model.transformers_:
            if not isinstance(step, str):
                yield step, _safe_indexing(inputs, columns, axis=1), labels
    elif isinstance(model, FeatureUnion):
        yield from ((step, inputs, labels) for _, step in model.transformer_list)
    elif isinstance(model, CalibratedClassifierCV):
        yield from ((fold.estimator, inputs, labels) for fold in model.calibrated_classifiers_[:_ALIKE])
    elif isinstance(model, VotingClassifier | StackingClassifier):
        # These fit their members on the classes' positions.
        positions = None if labels is None else as_positions(labels, model.classes_)
        yield from ((member, inputs, positions) for member in model.estimators_)
    elif hasattr(model, "estimators_features_"):
        for member, columns in zip(model.estimators_[:_ALIKE], model.estimators_features_, strict=False):
            yield member, _safe_indexing(inputs, columns, axis=1), None
    elif not isinstance(model, BaseEnsemble):
        yield from ((member, inputs, None) for member in getattr(model, "estimators_", [])[:_ALIKE])
        for name in ("best_estimator_", "estimator_", "base_estimator_", "regressor_"):
            yield getattr(model, name, None), inputs, labels
