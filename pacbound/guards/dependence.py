"""Stops a run whose rows depend on each other so much that its bound would be materially too low."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pacbound.format import arithmetic, bounds
from pacbound.format.certificate import Certificate
from pacbound.format.data.task import Task
from pacbound.format.support.errors import InputError
from pacbound.guards import order
from pacbound.guards.classes import as_classes
from pacbound.guards.copies import Copies, look_for_copies
from pacbound.guards.finding import Finding, has_features, matters
from pacbound.guards.identifiers import look_for_identifiers

MAX_REPEATS = 0.25
_FEW, _HOPELESS = 0.2, 0.75
_WAYS_ON = (
    "If rows share a patient, a device, an original or a period, name that with --group. If they are exact copies, "
    "use --duplicates drop. If you know that they are independent draws, state it with --independent."
)


def refuse_many_repeats(task: Task) -> None:
    """This much is plain before any training."""
    options, repeats, n = task.info.options, task.info.repeats, len(task.train)
    if repeats > MAX_REPEATS * n and options.get("duplicates") != "keep" and not options.get("independent"):
        advice = "If they are copies (oversampling, a join, a file added twice), use --duplicates drop."
        if options.get("duplicates") == "drop":
            advice = (
                "They differ only in what the model is not given, so they were not dropped. If copies, remove them."
            )
        raise InputError(
            f"{repeats:,} of the {n:,} examples to certify repeat another one. The bound needs independent examples, "
            f"and copies make it too low. {advice} If they are separate observations that happen to be equal, use "
            "--duplicates keep."
        )


class Dependence:
    """What the data alone shows is looked for once, however many certificates are checked against it."""

    def __init__(self, task: Task) -> None:
        self.task = as_classes(task)

    @cached_property
    def _copies(self) -> list[Copies]:
        return list(look_for_copies(self.task)) if has_features(self.task) else []

    @cached_property
    def _identifiers(self) -> list[Finding]:
        return list(look_for_identifiers(self.task))

    def check(self, certificate: Certificate, wrong: np.ndarray) -> None:
        """`wrong` marks the certified rows that count as errors. Of other losses, those above the mean do."""
        data, wrong = self.task.info, wrong if wrong.dtype == bool else wrong > wrong.mean()
        # The built-in datasets are known, and labels that were drawn here depend on nothing.
        if data.kind == "builtin" or data.options.get("independent") or data.options.get("shuffle_labels"):
            return
        if problem := next(self._problems(certificate, wrong), None):
            raise InputError(f"The rows of {data.name} do not look independent: {problem} {_WAYS_ON}")

    def _problems(self, certificate: Certificate, wrong: np.ndarray) -> Iterator[str]:
        of_limit = " of the loss's limit" * bool(certificate.mean_loss)
        findings = [*self._identifiers, *(copies.finding for copies in self._copies)]
        if order.order_tells_time(self.task):
            findings += [*(copies.in_a_row for copies in self._copies), *order.look_for_streaks(self.task, wrong)]
        for what, bound, errors, n, c, label in _claims(certificate):
            # A claim that is no better than guessing misleads nobody.
            if not of_limit and bound >= max(1 - 1 / len(self.task.info.classes), 0 if label is None else _HOPELESS):
                continue
            # The estimate for one class rests on fewer probes.
            leeway = 1 if label is None else 2
            # The estimates are of Catoni's kind, so they are compared with a bound of that kind.
            stated, bound = bound, bounds.catoni(errors, n, c)
            for finding in findings:
                sizes = finding.sizes[self._probes(finding, label)]
                if len(sizes) and matters(bound, other := finding.weigh(sizes, errors, n, c), leeway):
                    yield (
                        f"{finding.seen}. So {n:,} rows may be worth only {max(1, n * np.mean(1 / sizes)):,.0f} "
                        f"examples, and the bound {what}of {stated:.1%}{of_limit} would be nearer {other:.0%}."
                    )
            for copies in self._copies:
                probes = self._probes(copies.finding, label)
                share = _owed_to_copies(copies, probes, wrong, errors / n) if len(probes) else 0
                if matters(bound, other := bounds.catoni(errors + share * n, n, c), leeway):
                    yield (
                        f"about {share:.0%} of the certified rows may be right only because the prior was trained on a "
                        f"copy. With those as errors, the bound {what}of {stated:.1%}{of_limit} would be nearer "
                        f"{other:.0%}."
                    )

    def _probes(self, finding: Finding, label: int | None) -> np.ndarray:
        if label is None:
            return np.arange(finding.uniform)
        return np.flatnonzero(self.task.train.y[finding.rows] == label)


def _owed_to_copies(copies: Copies, probes: np.ndarray, wrong: np.ndarray, error: float) -> float:
    """The share of rows to count as further errors, for having a copy in the prior's split."""
    right, near = ~wrong[copies.finding.rows[probes]], copies.near[probes]
    owed = float(np.mean(near * right))
    # Independent rows have a few close neighbours too. So while those are few, a row with a plain copy is taken to be
    # as hard as its surroundings show, and one with a near-copy to be as hard as the rest.
    if near.mean() < _FEW:
        as_the_rest = (error - np.mean(near * ~right)) / (1 - near.mean()) - error
        plainly = np.mean(copies.plain[probes] * right)
        # A handful of such rows arise by chance, where a category leaves few columns to differ in.
        owed = max(min(owed, as_the_rest), plainly - 1.5 * math.sqrt(plainly / len(probes)))
    return min(owed, 1 - error)


def _claims(certificate: Certificate) -> Iterator[tuple[str, float, int, int, float, int | None]]:
    """Each bound's name, value, errors, examples, complexity and class."""
    c, classes = arithmetic.complexity(certificate, 1), certificate.dataset.classes
    limit = certificate.mean_loss.limit if certificate.mean_loss else 1
    errors = round(certificate.train_error / limit * certificate.n)
    yield "", certificate.bound / limit, errors, certificate.n, arithmetic.complexity(certificate), None
    if each := certificate.class_bounds:
        for label, (name, n) in enumerate(zip(classes, each.examples, strict=True)):
            if n:
                what = f"on class '{name}' "
                yield what, each.bounds[label], each.errors[label], n, c + math.log(len(each.examples)), label
    for claim in certificate.claims:
        if claim.metric == "miss-rate" and claim.examples:
            counts = claim.errors, claim.examples, c - math.log(claim.share)
            yield f"on class '{claim.of}' ", claim.bound, *counts, classes.index(claim.of)
