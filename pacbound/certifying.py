"""From a message to its certificate, by way of the verifier's own checks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacbound import environment, verifier
from pacbound.format import arithmetic
from pacbound.format.assumptions import sentences
from pacbound.format.certificate import Certificate, ClassBounds
from pacbound.format.data.task import Examples, Task
from pacbound.format.layers.ties import spoiling_near_ties
from pacbound.format.losses import LOSSES, class_bounds
from pacbound.format.messages import decode
from pacbound.format.names import display_name
from pacbound.format.priors import probes
from pacbound.format.priors.hub import Hub
from pacbound.format.priors.stored import prior_info, refuse_dependent_outputs
from pacbound.training.experiment import Experiment

# Classes are bounded one by one when the commonest has this many times the examples of the rarest.
_UNBALANCED = 2
_LOSS = "zero-one"


@dataclass(frozen=True)
class Counted:
    """A new certificate, and which of the certified and of the test examples are errors."""

    certificate: Certificate
    wrong: np.ndarray
    test_wrong: np.ndarray | None


def certify(bits: str, experiment: Experiment, training: dict[str, Any] | None = None) -> Counted:
    task, prior, features = experiment.task, experiment.prior, experiment.features
    classifier = decode(bits, len(task.facts)).classifier(prior).to(features.device)
    refuse_dependent_outputs(prior, classifier, task.train.x, features.device)

    def losses(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        x = features.of(classifier.stem, examples.x)
        return LOSSES[_LOSS]().each(classifier.body, x, examples.y, features.device)

    with spoiling_near_ties():
        plain, wrong = losses(task.train)
    test_wrong, info = losses(task.test)[0] if task.test else None, prior_info(prior)
    fields: dict[str, Any] = {"model": display_name(prior.model)} if experiment.declares_model else {}
    fields |= arithmetic.consequences(bits, len(task.facts), _LOSS, int(wrong.sum()), len(wrong), experiment.delta)
    fields |= verifier.context(task, prior, info)
    fields.setdefault("assumptions", sentences(fields.get("assumption_codes", {})))
    revision = prior.loaded.revision if isinstance(prior, Hub) else None
    certificate = Certificate(
        **fields,
        loss=_LOSS,
        class_bounds=_class_bounds(task, wrong, len(bits), experiment.delta),
        test_error=None if test_wrong is None else float(test_wrong.mean()),
        dataset=task.info,
        prior=info and info.model_copy(update={"leak_check": experiment.leak_check}),
        probe_outputs=probes.probe_outputs(classifier, task.info) if info else None,
        training=training or {},
        environment=environment.describe(features.device) | ({"hub revision": revision} if revision else {}),
        seconds=0,
    )
    # A certificate leaves only after it has passed the check that everyone else will run.
    if not (verdict := verifier.judge(certificate, plain, task, prior)):
        raise AssertionError(verdict.problems)
    return Counted(certificate, wrong, test_wrong)


def _class_bounds(task: Task, wrong: np.ndarray, bits: int, delta: float) -> ClassBounds | None:
    labels, classes = task.train.y, len(task.info.classes)
    if labels.min() < 0:
        return None
    examples, errors = class_bounds.counts(labels, classes), class_bounds.counts(labels[wrong], classes)
    unbalanced = max(examples) >= _UNBALANCED * min(examples)
    return class_bounds.of_counts(examples, errors, bits, delta) if unbalanced else None
