"""A scikit-learn classifier that knows a bound on its own error."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pacbound.api import compute
from pacbound.certified import Certified
from pacbound.datasets import load_task
from pacbound.format.data.class_names import label_text
from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support.errors import InputError, listing
from pacbound.guards.dependence import Dependence
from pacbound.guards.pipelines import refuse_fitted_steps
from pacbound.settings import DataOptions


class CertifiedClassifier(ClassifierMixin, BaseEstimator):
    """After `fit`, `bound_` bounds the error on new examples, and `certificate_` is the proof.

    `options` takes any other option of `pacbound.compute`. Give it raw features: a scaler, PCA or feature
    selection that was fitted on the same rows would carry data in uncounted, so it refuses to follow one in a
    Pipeline. Give such a transformer as `preprocess` instead. It is fitted on a seeded share of the rows, and only
    the others, `certified_rows_`, are certified.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        dim: int | None = None,
        levels: int | None = None,
        delta: float = 0.05,
        effort: str = "normal",
        seed: int = 0,
        preprocess: Any = None,
        preprocess_fraction: float = 0.3,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.dim, self.levels, self.delta = model, dim, levels, delta
        self.effort, self.seed, self.options = effort, seed, options
        self.preprocess, self.preprocess_fraction = preprocess, preprocess_fraction

    def fit(self, X: Any, y: Any) -> Self:
        refuse_fitted_steps()
        x, y = self._inputs(X, reset=True), column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(_places(self.classes_)) < len(self.classes_):
            raise InputError(f"Some labels are spellings of one class: {listing(self.classes_)}. Use one for each.")
        parameters = self.get_params(deep=False)
        options = parameters.pop("options") or {}
        del parameters["preprocess"], parameters["preprocess_fraction"]
        self.certified_rows_, self.preprocess_ = np.arange(len(y)), None
        if self.preprocess is not None:
            self._fit_preprocess(x, y, options)
            inputs = self._prepared(_safe_indexing(x, self.certified_rows_))
            certificate = compute(dataset=(inputs, _names(y[self.certified_rows_])), **parameters, **options)
            self._check_raw_rows(x, y, certificate, certificate.predict(inputs).classes)
        else:
            certificate = compute(dataset=(x, _names(y)), **parameters, **options)
        self.certificate_, self.bound_ = certificate, certificate.bound
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        names = self.certificate_.predict(self._prepared(self._inputs(X, reset=False))).classes
        places = _places(self.classes_)
        return self.classes_[[places.get(name, 0) for name in names]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Scores that add up to 1. They rank examples, but are not calibrated."""
        check_is_fitted(self)
        scores = self.certificate_.predict(self._prepared(self._inputs(X, reset=False))).scores
        places, shares = _places(self.classes_), np.zeros((len(scores), len(self.classes_)))
        for name, column in zip(self.certificate_.dataset.classes, scores.T, strict=True):
            shares[:, places.get(name, 0)] += column
        return shares

    def _fit_preprocess(self, x: Any, y: np.ndarray, options: dict[str, Any]) -> None:
        size = round(self.preprocess_fraction * len(y))
        if not 0 < size < len(y):
            raise InputError(f"preprocess_fraction {self.preprocess_fraction} leaves no rows to fit on or to certify.")
        if chosen := {"group", "duplicates", "test_dataset"} & set(options):
            raise InputError(
                f"`preprocess` splits the rows as they are, so it cannot go with the option {min(chosen)}."
            )
        left_out, rows = map(np.sort, np.split(Stream(SPLIT_SEED, "split").permutation(len(y)), [size]))
        self.certified_rows_ = rows
        self.preprocess_ = clone(self.preprocess).fit(_safe_indexing(x, left_out), y[left_out])

    def _check_raw_rows(self, x: Any, y: np.ndarray, certificate: Certified, predicted: np.ndarray) -> None:
        """Preprocessing can hide that rows belong together, and it is a prior: its split is that of a prior too."""
        classes, independent = certificate.dataset.classes, certificate.dataset.options.get("independent")
        options = {"prior_fraction": self.preprocess_fraction, "classes": classes, "independent": independent}
        try:
            raw = load_task(DataOptions.of(dataset=(x, _names(y)), **options))
        except InputError:
            # Only the preprocessing can read such inputs, as it can texts.
            return
        Dependence(raw).check(certificate, predicted != np.array([*classes, ""])[raw.train.y])

    def _prepared(self, x: Any) -> Any:
        if self.preprocess_ is None:
            return x
        x = self.preprocess_.transform(x)
        return x if hasattr(x, "columns") else np.asarray(x.toarray() if hasattr(x, "toarray") else x, np.float32)

    def _inputs(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns") or self.preprocess is not None:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=[np.float32, np.uint8], allow_nd=True)


def _places(classes: np.ndarray) -> dict[str, int]:
    """Each class's index, by its name in a certificate. A name that no example has was an error already."""
    return {label_text(name): place for place, name in enumerate(_names(classes).tolist())}


def _names(y: np.ndarray) -> np.ndarray:
    """Whole numbers stay numbers, whose range the message pays for. Anything else is named by its text."""
    return y.astype(np.int64) if y.dtype.kind in "iufb" else y.astype(str)
