"""Appending a step without weights, such as a threshold, to a classifier."""

from typing import Any

from pacbound.format.evaluation import Function


def followed_by(classifier: Any, step: Function) -> Any:
    """A finished model's classifier is no network, and does not wait for torch."""
    if hasattr(classifier, "then"):
        return classifier.then(step)
    from pacbound.format.layers.last_step import LastStep
    from pacbound.format.models.network import Classifier

    return Classifier(classifier.stem, LastStep(classifier.body, step))
