"""scikit-learn estimators that know a bound on their own loss."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pacbound.api import compute
from pacbound.certified import Certified
from pacbound.datasets import load_task
from pacbound.format.data.class_names import label_text
from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.guards.dependence import Dependence
from pacbound.guards.pipelines import refuse_fitted_steps
from pacbound.settings import LossOptions, Settings


class _Certified(BaseEstimator):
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

    def _certify(self, x: Any, y: np.ndarray, labels: np.ndarray) -> Self:
        """`labels` are `y` as a certificate names them."""
        parameters = self.get_params(deep=False)
        options = parameters.pop("options") or {}
        del parameters["preprocess"], parameters["preprocess_fraction"]
        self.certified_rows_, self.preprocess_ = np.arange(len(y)), None
        if self.preprocess is not None:
            self._fit_preprocess(x, y, options)
            inputs = self._prepared(_safe_indexing(x, self.certified_rows_))
            certificate = compute(dataset=(inputs, labels[self.certified_rows_]), **parameters, **options)
            self._check_raw_rows(x, labels, certificate, certificate.predict(inputs))
        else:
            certificate = compute(dataset=(x, labels), **parameters, **options)
        self.certificate_, self.bound_ = certificate, certificate.bound
        return self

    def _predicted(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.certificate_.predict(self._prepared(self._inputs(X, reset=False)))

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

    def _check_raw_rows(self, x: Any, labels: np.ndarray, certificate: Certified, found: Any) -> None:
        """Preprocessing can hide that rows belong together, and it is a prior: its split is that of a prior too."""
        classes, stated = certificate.dataset.classes, certificate.dataset.options
        options = {name: stated.get(name) for name in ("independent", *LossOptions.model_fields)}
        try:
            raw = load_task(
                Settings.of(
                    dataset=(x, labels), prior_fraction=self.preprocess_fraction, classes=classes or None, **options
                )
            )
        except InputError:
            # Only the preprocessing can read such inputs, as it can texts.
            return
        losses = found.classes != np.array([*classes, ""])[raw.train.y] if classes else abs(found.values - raw.train.y)
        Dependence(raw).check(certificate, losses)

    def _prepared(self, x: Any) -> Any:
        if self.preprocess_ is None:
            return x
        x = self.preprocess_.transform(x)
        return x if hasattr(x, "columns") else np.asarray(x.toarray() if hasattr(x, "toarray") else x, np.float32)

    def _inputs(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns") or self.preprocess is not None:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=[np.float32, np.uint8], allow_nd=True)


class CertifiedClassifier(ClassifierMixin, _Certified):
    """After `fit`, `bound_` bounds the error on new examples, and `certificate_` is the proof.

    `options` takes any other option of `pacbound.compute`. Give it raw features: a scaler, PCA or feature
    selection that was fitted on the same rows would carry data in uncounted, so it refuses to follow one in a
    Pipeline. Give such a transformer as `preprocess` instead. It is fitted on a seeded share of the rows, and only
    the others, `certified_rows_`, are certified.
    """

    def fit(self, X: Any, y: Any) -> Self:
        refuse_fitted_steps()
        x, y = self._inputs(X, reset=True), column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(_places(self.classes_)) < len(self.classes_):
            raise InputError(f"Some labels are spellings of one class: {listing(self.classes_)}. Use one for each.")
        return self._certify(x, y, _names(y))

    def predict(self, X: Any) -> np.ndarray:
        names = self._predicted(X).classes
        places = _places(self.classes_)
        return self.classes_[[places.get(name, 0) for name in names]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Scores that add up to 1. They rank examples, but are not calibrated."""
        scores = self._predicted(X).scores
        places, shares = _places(self.classes_), np.zeros((len(scores), len(self.classes_)))
        for name, column in zip(self.certificate_.dataset.classes, scores.T, strict=True):
            shares[:, places.get(name, 0)] += column
        return shares


class CertifiedRegressor(RegressorMixin, _Certified):
    """As `CertifiedClassifier`, for a number. Give `cap` to bound the mean absolute error, with no error counting for
    more than that, or `tolerance` to bound how often a prediction is further off."""

    def __init__(
        self,
        model: Any = None,
        *,
        cap: float | None = None,
        tolerance: float | None = None,
        dim: int | None = None,
        levels: int | None = None,
        delta: float = 0.05,
        effort: str = "normal",
        seed: int = 0,
        preprocess: Any = None,
        preprocess_fraction: float = 0.3,
        options: dict[str, Any] | None = None,
    ) -> None:
        shared = {"dim": dim, "levels": levels, "delta": delta, "effort": effort, "seed": seed, "options": options}
        super().__init__(model, preprocess=preprocess, preprocess_fraction=preprocess_fraction, **shared)  # type: ignore[arg-type]
        self.cap, self.tolerance = cap, tolerance

    def fit(self, X: Any, y: Any) -> Self:
        refuse_fitted_steps()
        if self.cap is None and self.tolerance is None:
            raise InputError("A bound needs a limit on each error. Give cap or tolerance, in the target's units.")
        y = column_or_1d(y, warn=True, dtype=np.float64)
        return self._certify(self._inputs(X, reset=True), y, y)

    def predict(self, X: Any) -> np.ndarray:
        return self._predicted(X).values


def _places(classes: np.ndarray) -> dict[str, int]:
    """Each class's index, by its name in a certificate. A name that no example has was an error already."""
    return {label_text(name): place for place, name in enumerate(_names(classes).tolist())}


def _names(y: np.ndarray) -> np.ndarray:
    """Whole numbers stay numbers, whose range the message pays for. Anything else is named by its text."""
    return y.astype(np.int64) if y.dtype.kind in "iufb" else y.astype(str)
