"""Decode a message, rebuild its classifier, count its errors, and check the bound. Nothing else passes a claim."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pacbound.format import arithmetic
from pacbound.format.assumptions import sentences
from pacbound.format.certificate import Certificate
from pacbound.format.data.loading import reload_task
from pacbound.format.data.task import Task
from pacbound.format.evaluation import choose_device
from pacbound.format.losses import loss_of
from pacbound.format.priors import kind_of
from pacbound.format.priors.base import Given, Prior
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.paths import StrPath
from pacbound.format.support.records import same


@dataclass(frozen=True)
class Verdict:
    """True if the certificate's claim holds, as far as it was checked."""

    certificate: Certificate = field(repr=False)
    # Each way in which the claim fails, in a sentence.
    problems: tuple[str, ...]
    # The verifier's own count, if it got that far. A check without data never does.
    errors: int | None = None

    def __bool__(self) -> bool:
        return not self.problems


def verify(
    certificate: StrPath | Certificate,
    dataset: Any = None,
    *,
    model: Any = None,
    projector: Any = None,
    data_dir: StrPath | None = None,
    prior_weights: StrPath | None = None,
    backbone: str | None = None,
    tokenizer: str | None = None,
    unlabelled: Any = None,
    device: str = "auto",
    no_data: bool = False,
) -> Verdict:
    """Check a certificate from its message and the data alone. The verdict is true if the claim holds.

    Whatever is not built in must be given again: nothing that a certificate names is opened.
    With `no_data`, only the arithmetic is checked: the errors are not counted, so the claim may still be false.
    """
    claim, folder = arithmetic.located(certificate)
    if no_data:
        return Verdict(claim, tuple(arithmetic.problems(claim)))
    own = backbone if claim.disagreement or model is None else model
    kind, given = kind_of(claim, Given(own, projector, prior_weights, folder, tokenizer))
    where = None if kind.setting == "held-out" and device in ("auto", "cpu") else choose_device(device)
    task = reload_task(claim.dataset, kind.request(given.model, claim.dataset.format), dataset, data_dir)
    if problem := other_data(claim, task):
        return Verdict(claim, (problem,))
    prior = kind.stored(claim, given)
    prior.projector = projector
    try:
        classifier, loss = rebuild(claim, prior, task.train.x, where), loss_of(task.info, claim.model_options)
    except InputError as error:
        return Verdict(claim, (str(error),))
    with users_code("Running the model"):
        losses, _ = loss.each(classifier.to(where), task.train.x, task.train.y, where)
    verdict = judge(claim := claim.model_copy(update={"dataset": task.info}), losses, task, prior)
    if verdict and (claim.claims or claim.disagreement):
        from pacbound.format.further import check_further

        problems = check_further(claim, classifier, prior, task, where, model, unlabelled, data_dir)
        return Verdict(claim, problems, verdict.errors)
    return verdict


def rebuild(claim: Certificate, prior: Prior, x: Any = None, device: Any = None) -> Any:
    """The classifier of a claim's message. What the claim declares must be this prior, and be sound on inputs `x`."""
    if claim.prior is None:
        return claim.message.decoded().classifier(prior)
    from pacbound.format.priors.stored import recognised_classifier

    return recognised_classifier(claim, prior, x, device)


def other_data(claim: Certificate, task: Task) -> str | None:
    claimed, found = claim.dataset, task.info
    if claimed.sha256 != found.sha256:
        return f"This is not the certified dataset: its fingerprint is {found.sha256[:12]}, not {claimed.sha256[:12]}."
    # A file may be renamed, so its name is not compared, and is not repeated in the verdict.
    ignored = "" if found.kind == "builtin" else "name"
    differing = [name for name, value in claimed if name != ignored and not same(value, getattr(found, name))]
    return f"The data and the certificate differ in dataset.{differing[0]}." if differing else None


def context(claim: Certificate, task: Task, prior: Prior) -> dict[str, Any]:
    """The fields of a certificate that follow from its data and its prior."""
    codes = {"independent-draws": None, "format": None} | task.assumptions | prior.assumptions()
    codes |= {"projector": claim.prior.projector} if claim.prior and claim.prior.projector else {}
    codes |= {"shares": None} if claim.claims or claim.required or claim.delta_share < 1 else {}
    codes |= {"unlabelled": claim.disagreement.examples} if claim.disagreement else {}
    stated = {"assumption_codes": codes} if task.info.format.spells_out else {"assumptions": sentences(codes)}
    return {"format_version": task.info.format_version, "n": len(task.train), "setting": prior.setting} | stated


def judge(claim: Certificate, losses: np.ndarray, task: Task, prior: Prior) -> Verdict:
    """`losses` are the rebuilt classifier's, on the examples of `task`."""
    loss, problems = loss_of(task.info, claim.model_options), arithmetic.problems(claim)
    wrong, problems = losses >= loss.limit, loss.exceeded(claim, losses) + problems
    problems += arithmetic.differences(claim, context(claim, task, prior))
    if claim.message.decoded().opening.facts != task.facts:
        problems.append("The message was written for other classes than this dataset has.")
    if claim.class_bounds and not problems:
        from pacbound.format.losses.class_bounds import cover

        if not cover(claim.class_bounds, task.train.y, wrong, len(task.info.classes)):
            problems.append("The errors or the examples in some class are not as the certificate claims.")
    return Verdict(claim, tuple(problems), int(wrong.sum()))
