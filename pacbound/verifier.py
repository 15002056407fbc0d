"""Decode a message, rebuild its classifier, count its errors, and bound its risk. No other path gives a bound."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pacbound.core import bits, bounds, class_bounds, environment
from pacbound.core.bits import MessageError
from pacbound.core.certificate import Certificate, MessageInfo, PriorInfo
from pacbound.core.evaluation import as_input
from pacbound.core.message import Decoded, decode
from pacbound.core.records import TOLERANCE, same
from pacbound.data.task import Task
from pacbound.errors import InputError
from pacbound.models import pinning
from pacbound.models.audit import refuse_batch_dependence
from pacbound.models.classifier import Classifier, Features, rebuild
from pacbound.models.network import Prior
from pacbound.models.user import users_code

INDEPENDENCE = "The examples are independent draws from the distribution that the model will meet."
BUILT_IN = "The built-in architectures and the message format were fixed without seeing the certified examples."


@dataclass(frozen=True)
class Verdict:
    """True if the certificate's claim holds."""

    certificate: Certificate
    # Each way in which the claim fails, in a sentence.
    problems: tuple[str, ...]
    # The verifier's own count, if it got that far.
    errors: int | None = None

    def __bool__(self) -> bool:
        return not self.problems


def certify(message: str, task: Task, prior: Prior, delta: float, features: Features) -> Certificate:
    decoded = _decode(message, task)
    classifier = _classifier(decoded, task, prior, features.device)
    predictions = features.predict(classifier, task.train.x, cautious=True)
    wrong = predictions.wrong(task.train.y) | predictions.near_tie
    test = task.test
    certificate = Certificate(
        format_version=1,
        **_consequences(message, decoded, int(wrong.sum()), task, prior, delta),
        class_bounds=class_bounds.if_unbalanced(task.train.y, wrong, len(task.info.classes), len(message), delta),
        test_error=float(features.predict(classifier, test.x).wrong(test.y).mean()) if test else None,
        dataset=task.info,
        prior=prior.info,
        probe_outputs=pinning.probe_outputs(classifier, task.info) if prior.info else None,
        environment=environment.describe(features.device) | prior.provenance,
        seconds=0,
    )
    # A certificate leaves only after it has passed the check that everyone else will run.
    if not (verdict := _judge(certificate, message, decoded, predictions.wrong(task.train.y), task, prior)):
        raise AssertionError(verdict.problems)
    return certificate


def check(certificate: Certificate, task: Task, prior: Prior, device: torch.device) -> Verdict:
    if problem := other_data(certificate, task) or other_prior(certificate, prior):
        return Verdict(certificate, (problem,))
    try:
        message = certificate.message.unpacked()
        decoded = _decode(message, task)
        classifier = _classifier(decoded, task, prior, device)
    except InputError as error:
        return Verdict(certificate, (f"The message gives no classifier. {error}",))
    if problem := other_classifier(certificate, classifier):
        return Verdict(certificate, (problem,))
    with users_code("Running the model"):
        wrong = Features(device).predict(classifier, task.train.x).wrong(task.train.y)
    return _judge(certificate.model_copy(update={"dataset": task.info}), message, decoded, wrong, task, prior)


def _decode(message: str, task: Task) -> Decoded:
    decoded = decode(message, len(task.charged))
    if decoded.spec.charged != task.charged:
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
    if certificate.prior and not pinning.computes_the_same(certificate.probe_outputs, classifier, certificate.dataset):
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


def _consequences(
    message: str, decoded: Decoded, errors: int, task: Task, prior: Prior, delta: float
) -> dict[str, Any]:
    """The fields of a certificate that follow from its message, its count of errors and its delta."""
    n, spec, c = len(task.train), decoded.spec, bounds.complexity(len(message), delta)
    declared = spec.model == "declared"
    return {
        "bound": bounds.catoni(errors, n, c),
        "other_bounds": {"binomial": bounds.binomial(errors, n, c), "hoeffding": bounds.hoeffding(errors, n, c)},
        "delta": delta,
        "n": n,
        "train_errors": errors,
        "train_error": errors / n,
        "kl_nats": bounds.kl_nats(len(message)),
        "message": MessageInfo(
            bits=len(message),
            base64=bits.to_base64(message),
            sha256=bits.checksum(message),
            charges=len(spec.charged),
            breakdown=decoded.breakdown,
            estimated_bits=decoded.quantized.estimated_bits,
        ),
        "dim": spec.dim,
        "levels": decoded.quantized.levels,
        "projector": spec.projector if spec.dim else None,
        "model": prior.name if declared else spec.model,
        "model_options": spec.options,
        "seed": spec.seed,
        "setting": prior.setting,
        "assumptions": (INDEPENDENCE, BUILT_IN, *task.assumptions, *prior.assumptions),
    }


def _judge(claim: Certificate, message: str, decoded: Decoded, wrong: np.ndarray, task: Task, prior: Prior) -> Verdict:
    errors, problems = int(wrong.sum()), []
    if errors > claim.train_errors:
        problems.append(f"The classifier makes {errors:,} errors, and the certificate claims {claim.train_errors:,}.")
    due = _consequences(message, decoded, min(claim.train_errors, len(wrong)), task, prior, claim.delta)
    due_bounds = {"bound": due.pop("bound"), **due.pop("other_bounds")}
    for name, value in [("bound", claim.bound), *claim.other_bounds.items()]:
        if value < due_bounds[name] - TOLERANCE:
            problems.append(
                f"The {name} figure of {value:.6g} does not follow from the claimed errors, n and delta, "
                f"which give {due_bounds[name]:.6g}."
            )
    problems += [
        f"The field {name} is not what the message, the data and the claimed errors give."
        for name, value in due.items()
        if not same(getattr(claim, name), value)
    ]
    if claim.class_bounds and not class_bounds.hold(
        claim.class_bounds, task.train.y, wrong, len(task.info.classes), len(message)
    ):
        problems.append("The bounds on each class do not follow from the errors in each class.")
    return Verdict(claim, tuple(problems), errors)
