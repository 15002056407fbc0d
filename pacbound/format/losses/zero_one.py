"""Whether an example is misclassified."""

from typing import Any

import numpy as np

from pacbound.format import bounds
from pacbound.format.losses import Loss


class ZeroOne(Loss):
    def each(self, classifier: Any, x: Any, labels: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        # Checking a certificate's arithmetic should not wait for torch.
        from pacbound.format.evaluation import predict

        predictions = predict(classifier, x, device)
        return predictions.wrong(labels), predictions.wrong(labels) | predictions.near_tie

    def figures(self, total: int, n: int, c: float) -> dict[str, Any]:
        others = {"binomial": bounds.binomial(total, n, c), "hoeffding": bounds.hoeffding(total, n, c)}
        counts = {"train_errors": total, "train_error": total / n}
        return {"bound": bounds.catoni(total, n, c), "other_bounds": others, **counts}
