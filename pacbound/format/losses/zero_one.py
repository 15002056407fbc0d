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

    def figures(self, total: int, n: int, c: float, exact: bool, added: float) -> dict[str, Any]:
        kinds = bounds.catoni, bounds.binomial, bounds.hoeffding
        catoni, binomial, hoeffding = (min(1.0, kind(total, n, c) + added) for kind in kinds)
        others, counts = (
            {"binomial": binomial, "hoeffding": hoeffding},
            {"train_errors": total, "train_error": total / n},
        )
        return {"bound": binomial if exact else catoni, "other_bounds": others, **counts}
