"""A certificate in plain words, the same in the terminal, a notebook and a page."""

import html
import math
from collections.abc import Iterator
from decimal import Decimal

from pacbound.analysis.discrete import lemma_one
from pacbound.format.certificate import Certificate
from pacbound.format.models import MODELS, TUNES
from pacbound.settings import flag


def percent_up(bound: float) -> str:
    """A bound is never shown lower than it is."""
    return f"{math.ceil(bound * 10_000) / 100:.2f}%"


def confidence(delta: float) -> str:
    return f"{((1 - Decimal(str(delta))) * 100).normalize():f}%" if delta >= 1e-12 else f"1 - {delta:g}"


def guarantee(certificate: Certificate) -> str:
    return (
        f"With {confidence(certificate.delta)} confidence, this {certificate.model} classifier errs on at most "
        f"{percent_up(certificate.bound)} of new examples, provided that they and the {certificate.n:,} certified "
        f"examples of {certificate.dataset.name} are independent draws from one distribution."
    )


def remarks(certificate: Certificate) -> list[str]:
    """What a reader should know beside the guarantee."""
    data, prior, found = certificate.dataset, certificate.prior, []
    if certificate.bound >= data.majority_error:
        found.append(
            f"That is no better than always guessing the commonest class, which errs on {data.majority_error:.2%}."
        )
    if certificate.dim == 0:
        found.append("The message says: the prior, unchanged. This is in effect a hold-out bound for the prior.")
    if data.options.get("independent"):
        found.append("That the rows are independent is the author's statement (--independent). It was not checked.")
    if options := {name: value for name, value in data.options.items() if value and name != "independent"}:
        chosen = (flag(name) if value is True else f"{flag(name)} {value}" for name, value in options.items())
        found.append(f"The examples were chosen and labelled with {' '.join(chosen)}.")
    if data.repeats:
        found.append(f"{data.repeats:,} of the examples repeat another. The bound takes them to be independent draws.")
    if prior and prior.pretrained_on is not None:
        found.append(f"The prior's origin is taken on trust: {prior.pretrained_on}.")
        found.append(
            "When it was made, the prior was found to fit the training set no better than the test set."
            if prior.leak_check == "passed"
            else "Without test data, whether the prior has seen these examples could not be checked."
        )
        if data.kind in ("table", "images") and "classifier" not in prior.options:
            how = "scaled and encoded" if data.kind == "table" else "resized"
            found.append(f"The bound is for these weights on inputs {how} by pacbound, as `predict` gives them.")
    elif certificate.setting == "data-dependent":
        found.append("The prior's origin is taken on trust: it is said to be trained on the prior split alone.")
    if each := certificate.class_bounds:
        found.append(
            f"Separately, with {confidence(each.delta)} confidence: the error averaged over the classes is at most "
            f"{percent_up(each.balanced)}, and the worst class's at most {percent_up(max(each.bounds))}."
        )
    return found


def facts(certificate: Certificate) -> list[tuple[str, str]]:
    c, parts = certificate, certificate.message.breakdown
    options = ", ".join(_model_options(c))
    rows = [
        ("Bound", f"{percent_up(c.bound)} ({c.setting})"),
        ("Train error", f"{c.train_error:.2%} ({c.train_errors:,} of {c.n:,})"),
        ("Test error", "no test data" if c.test_error is None else f"{c.test_error:.2%} (for information only)"),
        ("Message", f"{c.message.bits:,} bits: " + ", ".join(f"{name} {bits:,}" for name, bits in parts.items())),
        ("Model", f"{c.model} ({options})" if options else c.model),
    ]
    if c.dim:
        rows.append(("Subspace", f"{c.projector}, d = {c.dim:,}, {c.levels} levels"))
    if (lemma := lemma_one(c)) is not None:
        rows.append(("Lemma 1", f"{percent_up(lemma)} (for comparison only)"))
    return rows


def _model_options(certificate: Certificate) -> Iterator[str]:
    options = dict(certificate.model_options)
    tune, kept, resolution = (options.pop(name, 0) for name in MODELS.kinds["declared"].options)
    if certificate.setting != "scratch" and "tune" in certificate.model_options and certificate.projector != "identity":
        yield f"tune {dict(enumerate(TUNES)).get(tune, tune)}" + " from its own last layer" * bool(kept)
    if resolution:
        yield f"{resolution} pixels"
    yield from (f"{name}={value}" for name, value in options.items())


def as_html(certificate: Certificate) -> str:
    rows = "".join(f"<tr><th>{name}</th><td>{html.escape(value)}</td></tr>" for name, value in facts(certificate))
    notes = "".join(f"<p>{html.escape(remark)}</p>" for remark in remarks(certificate))
    return f"<p><strong>{html.escape(guarantee(certificate))}</strong></p>{notes}<table>{rows}</table>"
