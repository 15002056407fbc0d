"""Whether an example is misclassified."""

from typing import Any

import numpy as np

from pacbound.format import bounds
from pacbound.format.certificate import Certificate
from pacbound.format.evaluation import predict
from pacbound.format.losses import Loss


class ZeroOne(Loss):
    @classmethod
    def describe(cls, left_out: np.ndarray, y: np.ndarray, classes: int, form: Any, options: Any) -> dict[str, Any]:
        return {"majority_error": 1 - int(np.bincount(y[y >= 0]).max()) / len(y)}

    def each(self, classifier: Any, x: Any, labels: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        predictions = predict(classifier, x, device)
        return predictions.wrong(labels), predictions.wrong(labels) | predictions.near_tie

    def figures(self, claim: Certificate, c: float, exact: bool) -> dict[str, Any]:
        errors, added = min(claim.train_errors, claim.n), claim.disagreement.bound if claim.disagreement else 0
        kinds = bounds.catoni, bounds.binomial, bounds.hoeffding
        catoni, binomial, hoeffding = (min(1.0, kind(errors, claim.n, c) + added) for kind in kinds)
        counts = {"train_errors": errors, "train_error": errors / claim.n, "mean_loss": None}
        others = {"binomial": binomial, "hoeffding": hoeffding}
        return {"bound": binomial if exact else catoni, "other_bounds": others, **counts}
