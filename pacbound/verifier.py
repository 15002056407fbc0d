"""Decode a message, rebuild its classifier, count its errors, and bound its risk. No other path gives a bound."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pacbound import environment
from pacbound.format import arithmetic
from pacbound.format.certificate import Certificate, PriorInfo
from pacbound.format.data.task import Task
from pacbound.format.evaluation import as_input
from pacbound.format.losses import class_bounds
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.message import Decoded, decode
from pacbound.format.models.classifier import Classifier, Features, rebuild
from pacbound.format.models.network import Prior
from pacbound.format.priors import probes
from pacbound.format.priors.batch_statistics import refuse_batch_dependence
from pacbound.format.priors.user import users_code
from pacbound.format.support.errors import InputError
from pacbound.format.support.records import same
from pacbound.format.verdict import Verdict

INDEPENDENCE = "The examples are independent draws from the distribution that the model will meet."
BUILT_IN = "The built-in architectures and the message format were fixed without seeing the certified examples."


@dataclass(frozen=True)
class Counted:
    """A new certificate, and which of the certified and of the test examples are errors."""

    certificate: Certificate
    wrong: np.ndarray
    test_wrong: np.ndarray | None


def certify(message: str, task: Task, prior: Prior, delta: float, features: Features) -> Counted:
    decoded = _decode(message, task)
    classifier = _classifier(decoded, task, prior, features.device)
    predictions = features.predict(classifier, task.train.x, cautious=True)
    wrong = predictions.wrong(task.train.y) | predictions.near_tie
    test_wrong = features.predict(classifier, task.test.x).wrong(task.test.y) if task.test else None
    certificate = Certificate(
        **arithmetic.consequences(message, len(task.facts), int(wrong.sum()), len(wrong), delta)
        | _context(decoded, task, prior),
        class_bounds=class_bounds.if_unbalanced(task.train.y, wrong, len(task.info.classes), len(message), delta),
        test_error=None if test_wrong is None else float(test_wrong.mean()),
        dataset=task.info,
        prior=prior.info,
        probe_outputs=probes.probe_outputs(classifier, task.info) if prior.info else None,
        environment=environment.describe(features.device) | prior.provenance,
        seconds=0,
    )
    # A certificate leaves only after it has passed the check that everyone else will run.
    if not (verdict := _judge(certificate, decoded, predictions.wrong(task.train.y), task, prior)):
        raise AssertionError(verdict.problems)
    return Counted(certificate, wrong, test_wrong)


def check(certificate: Certificate, task: Task, prior: Prior, device: torch.device) -> Verdict:
    if problem := other_data(certificate, task) or other_prior(certificate, prior):
        return Verdict(certificate, (problem,))
    try:
        decoded = _decode(certificate.message.unpacked(), task)
        classifier = _classifier(decoded, task, prior, device)
    except InputError as error:
        return Verdict(certificate, (f"The message gives no classifier. {error}",))
    if problem := other_classifier(certificate, classifier):
        return Verdict(certificate, (problem,))
    with users_code("Running the model"):
        wrong = Features(device).predict(classifier, task.train.x).wrong(task.train.y)
    return _judge(certificate.model_copy(update={"dataset": task.info}), decoded, wrong, task, prior)


def _decode(message: str, task: Task) -> Decoded:
    decoded = decode(message, len(task.facts))
    if decoded.header.facts != task.facts:
        raise MessageError("The message was written for other classes than this dataset has.")
    return decoded


def _classifier(decoded: Decoded, task: Task, prior: Prior, device: torch.device) -> Classifier:
    classifier = rebuild(decoded, task.info, prior).to(device)
    if prior.info and prior.info.model_sha256:
        # Again, since trained weights can wake a dependence that the initial ones hid.
        with users_code("Running the model"):
            refuse_batch_dependence(classifier, as_input(task.train.x[:32], device))
    return classifier


def other_prior(certificate: Certificate, prior: Prior) -> str | None:
    claimed, found = certificate.prior or PriorInfo(), prior.info or PriorInfo()
    if claimed.weights_sha256 != found.weights_sha256:
        return "These are not the certified prior's weights: they have another fingerprint."
    if claimed.model_sha256 != found.model_sha256:
        return "This is not the certified model: its weights have other shapes, or are defined in another order."
    # Whether a leak check ran is the author's word, and means something only for pretrained weights.
    if claimed.model_copy(update={"leak_check": None} if found.pretrained_on else {}) != found.model_copy(
        update={"leak_check": None}
    ):
        return "The field prior does not describe the prior that this certificate rests on."
    return None


def other_classifier(certificate: Certificate, classifier: Classifier) -> str | None:
    if certificate.prior and not probes.computes_the_same(certificate.probe_outputs, classifier, certificate.dataset):
        return "This is not the certified model: with the same message, it computes something else."
    return None


def other_data(certificate: Certificate, task: Task) -> str | None:
    claimed, found = certificate.dataset, task.info
    if claimed.sha256 != found.sha256:
        return f"This is not the certified dataset: its fingerprint is {found.sha256[:12]}, not {claimed.sha256[:12]}."
    # A file may be renamed, so its name is not compared, and is not repeated in the verdict.
    ignored = "" if found.kind == "builtin" else "name"
    differing = [name for name, value in claimed if name != ignored and not same(value, getattr(found, name))]
    return f"The data gives another {', '.join(differing)} than the certificate states." if differing else None


def _context(decoded: Decoded, task: Task, prior: Prior) -> dict[str, Any]:
    """The fields of a certificate that follow from its data and its prior."""
    return {
        "format_version": task.info.format_version,
        "n": len(task.train),
        "model": prior.name if decoded.header.model == "declared" else decoded.header.model,
        "setting": prior.setting,
        "assumptions": (INDEPENDENCE, BUILT_IN, *task.assumptions, *prior.assumptions),
    }


def _judge(claim: Certificate, decoded: Decoded, wrong: np.ndarray, task: Task, prior: Prior) -> Verdict:
    errors, problems = int(wrong.sum()), []
    if errors > claim.train_errors:
        problems.append(f"The classifier makes {errors:,} errors, and the certificate claims {claim.train_errors:,}.")
    problems += arithmetic.problems(claim) + arithmetic.differences(claim, _context(decoded, task, prior))
    if claim.message.charges != len(task.facts):
        problems.append("The message pays for other facts than this dataset needs.")
    if claim.class_bounds and not class_bounds.cover(claim.class_bounds, task.train.y, wrong, len(task.info.classes)):
        problems.append("The errors or the examples in some class are not as the certificate claims.")
    return Verdict(claim, tuple(problems), errors)
