"""A scikit-learn classifier that knows a bound on its own error."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pacbound.api import compute
from pacbound.data.labels import label_text
from pacbound.errors import InputError, listing


class CertifiedClassifier(ClassifierMixin, BaseEstimator):
    """After `fit`, `bound_` bounds the error on new examples, and `certificate_` is the proof.

    `options` takes any other option of `pacbound.compute`. Give it raw features: a scaler, PCA or feature
    selection that was fitted on the same rows, as in a Pipeline, carries data in uncounted and voids the bound.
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
        options: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.dim, self.levels, self.delta = model, dim, levels, delta
        self.effort, self.seed, self.options = effort, seed, options

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._inputs(X, reset=True), column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(_places(self.classes_)) < len(self.classes_):
            raise InputError(f"Some labels are spellings of one class: {listing(self.classes_)}. Use one for each.")
        parameters = self.get_params(deep=False)
        options = parameters.pop("options") or {}
        self.certificate_ = compute(dataset=(x, _names(y)), **parameters, **options)
        self.bound_ = self.certificate_.bound
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        names = self.certificate_.predict(self._inputs(X, reset=False)).classes
        places = _places(self.classes_)
        return self.classes_[[places.get(name, 0) for name in names]]

    def _inputs(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=[np.float32, np.uint8], allow_nd=True)


def _places(classes: np.ndarray) -> dict[str, int]:
    """Each class's index, by its name in a certificate. A name that no example has was an error already."""
    return {label_text(name): place for place, name in enumerate(_names(classes).tolist())}


def _names(y: np.ndarray) -> np.ndarray:
    """Whole numbers stay numbers, whose range the message pays for. Anything else is named by its text."""
    return y.astype(np.int64) if y.dtype.kind in "iufb" else y.astype(str)
