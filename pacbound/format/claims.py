"""Bounds on other rates than the error. Given which examples a rate is over, its errors are binomial."""

import math

import numpy as np

from pacbound.format import bounds
from pacbound.format.certificate import Certificate, Claim
from pacbound.format.data.task import Task
from pacbound.format.messages import Message
from pacbound.format.messages.constant import SPARE_SHARE, Constant
from pacbound.format.messages.threshold import Threshold
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing

# As a threshold moves, these only rise or only fall.
MONOTONE = ("miss-rate", "false-positive-rate")


def tally(claim: Claim, task: Task, classes: np.ndarray, unsure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which examples are the claim's errors, and which count in its favour. An `unsure` answer may be any class."""
    labels = task.train.y
    if claim.metric == "error":
        over, wrong = column_of(task, claim.column or "") == claim.of, (classes != labels) | (labels < 0) | unsure
        return over & wrong, over & ~wrong
    if claim.of not in task.info.classes:
        raise InputError(f"There is no class {claim.of!r:.60}. The classes are: {listing(task.info.classes)}.")
    positive = task.info.classes.index(claim.of)
    inside, surely, perhaps = labels == positive, (classes == positive) & ~unsure, (classes == positive) | unsure
    if claim.metric == "miss-rate":
        return inside & ~surely, inside & surely
    return ~inside & perhaps, ~inside & ~perhaps if claim.metric == "false-positive-rate" else inside & surely


def column_of(task: Task, name: str) -> np.ndarray:
    if not (read := getattr(task.source, "column", None)):
        raise InputError(f"--by names a column, but {task.info.name} is not a table.")
    return read(name)[task.rows]


def lowest_bound(certificate: Certificate, claim: Claim, c: float) -> float:
    """`c` is the complexity of the certificate's message at all of its delta."""
    message, limit = certificate.message.decoded(), certificate.required.get(claim.metric)
    if not claim.examples:
        return 1.0
    if (
        isinstance(message, Threshold)
        and limit is not None
        and claim.metric in MONOTONE
        and (claim.of,) == certificate.dataset.classes[message.positive :][:1]
    ):
        # Fixed-sequence testing: to pass at any threshold that misses the limit, the counts must also pass at the
        # first one that does. So the choice is free, but what is shown is the limit and nothing lower.
        free = c - math.log(message.choices()) - math.log(claim.share)
        return limit if bounds.binomial(claim.errors, claim.examples, free) <= limit else 1.0
    return bounds.binomial(claim.errors, claim.examples, c - math.log(claim.share))


def unsupported(certificate: Certificate, c: float) -> list[str]:
    """The claims that do not follow from their own counts."""
    found = [
        f"The bound on the {claim.metric} of {claim.of!r:.60} does not follow from its counts."
        for claim in certificate.claims
        if not claim.errors <= claim.examples <= certificate.n
        or (claim.column is None) == (claim.metric == "error")
        or claim.bound < lowest_bound(certificate, claim, c) - bounds.SLACK
    ]
    if (other := certificate.disagreement) and (
        other.errors > other.examples
        or certificate.claims
        or other.bound < disagreement_bound(certificate) - bounds.SLACK
    ):
        found.append("The bound on the disagreement does not follow from its counts.")
    message = certificate.message.decoded()
    if certificate.loss != "zero-one" and (certificate.claims or other):
        found.append("Only a certificate for the error can have further claims.")
    if certificate.dataset.format.holds_out and message.choices():
        found += _unpaid(certificate, message)
    return found


def _unpaid(certificate: Certificate, message: Message) -> list[str]:
    """A message that is one of a few pays only for that choice, so it may hold no other."""
    constant, opening = isinstance(message, Constant), message.opening
    first = [claim.of for claim in certificate.claims[:1]]
    faults = {
        "It takes more of delta than its prior's index leaves.": certificate.delta_share * (opening.prior_index + 1)
        > (SPARE_SHARE if constant else 1),
        "It does not pay for where its labels start.": not constant and any(opening.facts[:1]),
        "Its threshold is not for the class that its claims are about.": isinstance(message, Threshold)
        and first != list(certificate.dataset.classes[message.positive :][:1]),
    }
    return [fault for fault, present in faults.items() if present]


def disagreement_bound(certificate: Certificate) -> float:
    other = certificate.disagreement
    assert other
    return bounds.binomial(other.errors, other.examples, -math.log(certificate.delta) - math.log(other.share))


def miscounted(certificate: Certificate, task: Task, classes: np.ndarray) -> list[str]:
    """A bound only falls with fewer errors and with more examples in its favour."""
    tallies = ((claim, *tally(claim, task, classes, classes < 0)) for claim in certificate.claims)
    return [
        f"The counts for the {claim.metric} of {claim.of!r:.60} are not as the certificate claims."
        for claim, wrong, right in tallies
        if wrong.sum() > claim.errors or right.sum() < claim.examples - claim.errors
    ]
