"""From a message to its certificate, by way of the verifier's own checks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pacbound import environment, verifier
from pacbound.format import arithmetic, evaluation
from pacbound.format.assumptions import sentences
from pacbound.format.certificate import Certificate, Claim, ClassBounds, MeanLoss, MessageInfo, ProbeOutputs
from pacbound.format.claims import lowest_bound, tally
from pacbound.format.data.documents import Documents
from pacbound.format.data.task import Examples, Task
from pacbound.format.layers.near_ties import spoiling_near_ties
from pacbound.format.losses import class_bounds, loss_of
from pacbound.format.losses.limited import Limited
from pacbound.format.messages import decode
from pacbound.format.messages.bits import checksum
from pacbound.format.names import display_name
from pacbound.format.priors import probes
from pacbound.format.priors.base import Prior
from pacbound.format.priors.finished import Finished
from pacbound.format.priors.stored import prior_info, refuse_dependent_outputs
from pacbound.guards.refutation import check_against_test_errors
from pacbound.training.case import Case
from pacbound.training.encoding import to_base64

# Classes are bounded one by one when the commonest has this many times the examples of the rarest.
_UNBALANCED = 2
# A point of a sweep certifies up to three messages, and the next point may repeat any of them.
_REMEMBERED = 4


@dataclass(frozen=True)
class Counted:
    """A new certificate, and the losses of the certified and of the test examples. An error is a loss of 1."""

    certificate: Certificate
    experiment: Case
    # As computed here, and with the near-ties that another machine might get wrong.
    plainly_wrong: np.ndarray
    wrong: np.ndarray
    test_wrong: np.ndarray | None

    def stating(self, **fields: Any) -> "Counted":
        """With these fields, and all that follows from them. It has then passed the check that everyone else runs."""
        claim, task, prior = self.certificate.model_copy(update=fields), self.experiment.task, self.experiment.prior
        c, loss = arithmetic.complexity(claim, 1), loss_of(task.info, claim.model_options)
        if isinstance(loss, Limited):
            claim = claim.model_copy(update=loss.measured(self.wrong, c))
            claim = claim.model_copy(
                update={"mean_loss": _with_bits_per_byte(claim.mean_loss, task, self.plainly_wrong)}
            )
        claims = tuple(each.model_copy(update={"bound": lowest_bound(claim, each, c)}) for each in claim.claims)
        fields = arithmetic.consequences(claim) | verifier.context(claim, task, prior) | {"claims": claims}
        fields.setdefault("assumptions", sentences(fields.get("assumption_codes", {})))
        # These would be a second statement beside others that share delta.
        fields["class_bounds"] = (
            None
            if claims or claim.disagreement or "loss" in task.info.options
            else _class_bounds(task, self.wrong, c, claim.delta)
        )
        claim = Certificate(**dict(claim) | fields)
        if not (verdict := verifier.judge(claim, self.plainly_wrong, task, prior)):
            raise AssertionError(verdict.problems)
        return replace(self, certificate=claim)


def certify(bits: str, experiment: Case, share: float = 1, training: dict[str, Any] | None = None) -> Counted:
    """`share` is the part of delta that messages of this kind were given beforehand."""
    task, prior, features_of = experiment.task, experiment.prior, experiment.features_of
    message, device = decode(bits, len(task.facts)), experiment.device
    classifier, loss = (
        message.classifier(prior).to(device),
        loss_of(task.info, options := message.fields()["model_options"]),
    )
    refuse_dependent_outputs(prior, classifier, task.train.x, device)

    def losses(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        return loss.each(classifier.body, features_of(classifier.stem, examples.x), examples.y, device)

    def count() -> tuple[np.ndarray, np.ndarray, tuple[Claim, ...], np.ndarray | None]:
        with spoiling_near_ties():
            plain, wrong = losses(task.train)
            if claims := experiment.claims:
                found = evaluation.predict(classifier.body, features_of(classifier.stem, task.train.x), device)
                claims = tuple(counted(each, task, found.classes, found.near_tie) for each in claims)
        return plain, wrong, claims, losses(task.test)[0] if task.test else None

    # Several points of a sweep can reach the same message, which is the same classifier on the same examples.
    plain, wrong, claims, test_wrong = experiment.counts[bits] = experiment.counts.pop(bits, None) or count()
    if len(experiment.counts) > _REMEMBERED:
        del experiment.counts[next(iter(experiment.counts))]
    info = prior_info(prior)
    revision = prior.loaded.revision if hasattr(prior, "loaded") else None
    stored = {"bits": len(bits), "base64": to_base64(bits), "sha256": checksum(bits), "charges": len(task.facts)}
    draft: dict[str, Any] = {
        "model_options": options,
        "message": MessageInfo.model_validate(stored | {"breakdown": {}, "estimated_bits": 0}),
        "delta": experiment.delta,
        "delta_share": share,
        "n": len(wrong),
        "train_errors": int((wrong >= loss.limit).sum()),
        "claims": claims,
        "required": experiment.required,
        "test_error": None if test_wrong is None else float(test_wrong.mean()),
        "model": prior.model.asking.name if isinstance(prior, Finished) else display_name(prior.model or ""),
        "dataset": task.info,
        "prior": info and info.model_copy(update={"leak_check": experiment.leak_check}),
        "probe_outputs": _probe_outputs(prior, classifier, task) if info else None,
        "training": training or {},
        "environment": environment.describe(device) | ({"hub revision": revision} if revision else {}),
        "seconds": 0,
    }
    return Counted(Certificate.model_construct(**draft), experiment, plain, wrong, test_wrong).stating()


def guarded(counted: Counted) -> Certificate:
    """The certificate, unless a guard withholds it."""
    if (test := counted.experiment.task.test) and counted.test_wrong is not None:
        check_against_test_errors(counted.certificate, test.y, counted.test_wrong)
    counted.experiment.dependence.check(counted.certificate, counted.wrong)
    return counted.certificate


def counted(claim: Claim, task: Task, classes: np.ndarray, unsure: np.ndarray) -> Claim:
    errors, right = (int(marks.sum()) for marks in tally(claim, task, classes, unsure))
    return claim.model_copy(update={"errors": errors, "examples": errors + right})


def _probe_outputs(prior: Prior, classifier: Any, task: Task) -> ProbeOutputs:
    return (
        prior.mean_outputs(task.train.x) if isinstance(prior, Finished) else probes.probe_outputs(classifier, task.info)
    )


def _with_bits_per_byte(stated: Any, task: Task, losses: np.ndarray) -> MeanLoss:
    if not isinstance(corpus := task.source, Documents):
        return stated
    return stated.model_copy(
        update={"bits_per_byte": float(losses @ corpus.tokens[task.rows] / corpus.bytes[task.rows].sum())}
    )


def _class_bounds(task: Task, wrong: np.ndarray, c: float, delta: float) -> ClassBounds | None:
    labels, classes = task.train.y, len(task.info.classes)
    if labels.min() < 0:
        return None
    examples, errors = class_bounds.counts(labels, classes), class_bounds.counts(labels[wrong], classes)
    return class_bounds.of_counts(examples, errors, c, delta) if max(examples) >= _UNBALANCED * min(examples) else None
