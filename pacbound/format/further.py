"""Verifying what a certificate says beyond the error of its message's classifier."""

from typing import Any

from pacbound.format import evaluation
from pacbound.format.certificate import Certificate
from pacbound.format.claims import miscounted
from pacbound.format.data.task import Task
from pacbound.format.priors.base import Prior
from pacbound.format.support.errors import InputError


def check_further(
    claim: Certificate, classifier: Any, prior: Prior, task: Task, device: Any, *given: Any
) -> tuple[str, ...]:
    """`given` are the caller's model, unlabelled examples and folder of built-in data."""
    if not claim.disagreement:
        return tuple(miscounted(claim, task, evaluation.predict(classifier, task.train.x, device).classes))
    from pacbound.format.finished.asking import Asking
    from pacbound.format.finished.disagreement import compare, undercounted, unlabelled_examples

    model, unlabelled, data_dir = given
    if model is None or unlabelled is None:
        raise InputError(
            f"This certificate is for {claim.disagreement.model}, by way of unlabelled examples. Name both, with "
            "--model and --unlabelled."
        )
    return tuple(
        undercounted(
            claim, compare(Asking(model), classifier, prior, unlabelled_examples(unlabelled, data_dir), device)
        )
    )
