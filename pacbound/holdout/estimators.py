"""A user's unfitted estimator, fitted on a split. From there on it is a finished model."""

import hashlib
import re
from contextlib import suppress
from typing import Any

import numpy as np

from pacbound.format.data.related import distinct_rows
from pacbound.format.data.source import Request, Source
from pacbound.format.data.splits import split_rows
from pacbound.format.data.targets import targets_of
from pacbound.format.data.task import Selection
from pacbound.format.finished.asking import Asking
from pacbound.format.finished.source import AnswerSchema, open_answers
from pacbound.format.support.errors import users_code
from pacbound.holdout.options import CertifyOptions
from pacbound.priors.weighting import class_weights

_FRACTION = 0.6


class FittedHere(Asking):
    """`stored` is the file that goes beside the certificate, under the model's name."""

    def __init__(self, estimator: Any, spare: str | None) -> None:
        import skops.io

        with users_code("Storing the fitted estimator without pickle"):
            self.stored = skops.io.dumps(estimator)
        super().__init__(estimator, spare)
        self.name = f"file:model-{hashlib.sha256(self.stored).hexdigest()[:16]}.skops"


def is_unfitted(model: Any, vouched: bool) -> bool:
    """`vouched` is whether the user has spoken of it as trained, which only the model's own word overrules."""
    if not (hasattr(model, "fit") and hasattr(model, "__sklearn_tags__")):
        return False
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    with suppress(NotFittedError):
        check_is_fitted(model)
        return False
    # A wrapper may hold a fitted model without showing it. Asked about nothing, it fails for another reason.
    try:
        model.predict(None)
    except Exception as error:
        return isinstance(error, NotFittedError) or (isinstance(error, AttributeError) and not vouched)
    return False


def fit_estimator(estimator: Any, options: CertifyOptions) -> tuple[Asking, CertifyOptions]:
    """Also gives the options with the split in them."""
    from sklearn.base import clone

    options = options.model_copy(update={"prior_fraction": options.prior_fraction or _FRACTION})
    asking = Asking(clone(estimator) if options.for_numbers else _for_any_labels(clone(estimator)), options.by)
    source: Any = open_answers(asking, None, options.dataset, options.data_dir, Request(options.label, options.group))
    rows = training_split(source, options)
    names, y = np.unique(source.labels[rows].astype(str), return_inverse=True)
    weights = (
        {"sample_weight": class_weights(options.class_weight, names.tolist(), y)[y]} if options.class_weight else {}
    )
    if steps := getattr(estimator, "steps", None):
        weights = {f"{steps[-1][0]}__{name}": value for name, value in weights.items()}
    labels = names.astype(np.int64) if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names) else names
    with users_code(f"Fitting {asking.name}"):
        asking.model.fit(
            asking.as_expected(source.inputs(source.fit(rows).read(AnswerSchema), rows)),
            targets_of(source)[rows] if options.for_numbers else labels[y],
            **weights,
        )
    return FittedHere(asking.model, options.by), options


def _for_any_labels(estimator: Any) -> Any:
    """XGBoost takes only the numbers from 0 as labels. A vote of one model encodes them, and can be stored."""
    from sklearn.ensemble import VotingClassifier

    if steps := getattr(estimator, "steps", None):
        steps[-1] = steps[-1][0], _for_any_labels(steps[-1][1])
    needs_numbers = type(estimator).__module__.startswith("xgboost.")
    return VotingClassifier([("booster", estimator)], voting="soft") if needs_numbers else estimator


def training_split(source: Source, options: CertifyOptions | Selection) -> np.ndarray:
    """The rows that the format leaves out of the certified ones."""
    rows = distinct_rows(source) if options.duplicates == "drop" else np.arange(len(source))
    selection = Selection(train_size=options.train_size, prior_fraction=options.prior_fraction)
    return split_rows(source, rows, selection, fits_classes=False)[0]
