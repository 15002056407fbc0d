"""A certificate in plain words, the same in the terminal, a notebook and a page."""

import html
from collections.abc import Iterator

import scipy

from pacbound.analysis.discrete import lemma_one
from pacbound.format.certificate import Certificate
from pacbound.format.messages.constant import Constant
from pacbound.format.messages.threshold import Threshold
from pacbound.format.messages.tree import InTree
from pacbound.format.models import MODELS, TUNES
from pacbound.reporting.percentages import confidence, percent_up
from pacbound.reporting.statements import described, unmet
from pacbound.reporting.units import amount, amount_up, is_rate
from pacbound.settings import flag

# A bound is loose if it is over this share of the error of always guessing the commonest class.
_LOOSE = 0.25
_NEARLY_SURE = 5
# Options that other sentences speak of.
_SAID = ("independent", "loss", "cap", "tolerance", "smoothing", "tokenizer", "context")


def guarantee(certificate: Certificate) -> str:
    c, codes = certificate, certificate.assumption_codes or {}
    model = f"this {c.model} {'classifier' if c.dataset.classes else 'model'}"
    if c.disagreement or c.setting == "held-out":
        model = (c.disagreement or c).model.removeprefix("file:").replace("column:", "the model behind the column ")
    if isinstance(message := c.message.decoded(), Threshold):
        name, odds = c.dataset.classes[message.positive], message.threshold
        model += f", made to answer '{name}' whenever its log-odds are over {odds:.6g},"
    examples = f"the {c.n:,} certified {_examples(c)} of {c.dataset.name}"
    examples = f", {examples} and {c.disagreement.examples:,} unlabelled ones" if c.disagreement else f" and {examples}"
    fresh = ", and that the model never saw them, as its author states" if "fresh" in codes else ""
    fresh = ", and that the model never saw the unlabelled ones" if c.disagreement else fresh
    return (
        f"With {confidence(c.delta)} confidence, {model} {_promise(c)}, "
        f"provided that they{examples} are independent draws from one distribution{fresh}."
    )


def _examples(c: Certificate) -> str:
    return "documents" if c.dataset.kind == "documents" else "examples"


def _promise(c: Certificate) -> str:
    bound, options = amount_up(c.bound, c.loss), c.dataset.options
    cap, tolerance, smoothing = (f"{options.get(name) or 0:,.12g}" for name in ("cap", "tolerance", "smoothing"))
    return {
        "zero-one": f"errs on at most {bound} of new examples",
        "tolerance": f"is off by more than {tolerance} on at most {bound} of new examples",
        "mae": f"is off by at most {bound} on average on new examples, counting no error as more than {cap}",
        "brier": f"has a mean Brier score of at most {bound} on new examples",
        "log": f"has a mean log loss of at most {bound} nats on new examples, with a smoothing of {smoothing}",
        "bits-per-token": f"needs at most {bound} bits per token on average for new documents",
    }[c.loss]


def _constant(c: Certificate) -> str:
    if c.loss == "bits-per-token":
        return "Guessing every token evenly"
    return "Always giving the classes' shares" if c.dataset.classes else "Always predicting the best constant"


def error_name(certificate: Certificate) -> str:
    name = "Train" if certificate.dim or certificate.setting == "scratch" else "Hold-out"
    name += " error" if is_rate(certificate.loss) or certificate.loss == "mae" else " loss"
    return f"Surrogate's {name.lower()}" if certificate.disagreement else name


def _about_the_model(certificate: Certificate) -> Iterator[str]:
    codes, message = certificate.assumption_codes or {}, certificate.message.decoded()
    if isinstance(message, Threshold):
        odds = message.threshold
        chance = f"{scipy.special.expit(odds):.6g}" if odds < _NEARLY_SURE else f"1 - {scipy.special.expit(-odds):.6g}"
        yield f"That threshold is a probability of {chance}. A model's decision scores count as log-odds."
    if "predictions" in codes:
        yield "That the column holds one fixed model's answers is taken on trust."
    if "trained-on" in codes:
        yield f"The model's training data is said to be {codes['trained-on']}, and was checked for these rows."
    if other := certificate.disagreement:
        yield (
            f"A surrogate errs on at most {percent_up(certificate.bound - other.bound)}, and the two disagree on at "
            f"most {percent_up(other.bound)} ({other.errors:,} of {other.examples:,} seen)."
        )
    if certificate.claims:
        yield f"The bounds below hold together with the main one, at {confidence(certificate.delta)} confidence."
    if any(claim.metric == "false-discovery-rate" for claim in certificate.claims):
        yield "Precision holds only while the classes are as common as they were here."


def remarks(certificate: Certificate) -> list[str]:
    """What a reader should know beside the guarantee."""
    return background(certificate) + unmet(certificate)


def background(certificate: Certificate) -> list[str]:
    data, prior, found = certificate.dataset, certificate.prior, list(_about_the_model(certificate))
    if isinstance(message := certificate.message.decoded(), Constant):
        answer = "".join(data.classes[message.answer :][:1])
        found.append(f"This classifier always answers '{answer}': no trained message did better. Try `certify`.")
    elif certificate.loss != "zero-one":
        worse = ", so this bound is no better" * (certificate.bound >= data.majority_error)
        found.append(f"{_constant(certificate)} gets {amount(data.majority_error, certificate.loss)} here{worse}.")
    elif certificate.bound >= data.majority_error:
        found.append(
            f"That is no better than always guessing the commonest class, which errs on {data.majority_error:.2%}."
        )
    if certificate.dim == 0 and certificate.setting in ("transfer", "data-dependent") and not certificate.disagreement:
        found.append("This is a hold-out bound: the certified examples had no part in training the classifier.")
    if data.options.get("independent"):
        found.append("That the rows are independent is the author's statement (--independent). It was not checked.")
    if options := {name: value for name, value in data.options.items() if value and name not in _SAID}:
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
        if data.kind in ("table", "images") and not {"classifier", "backbone"} & set(prior.options):
            how = "scaled and encoded" if data.kind == "table" else "resized"
            found.append(f"The bound is for these weights on inputs {how} by pacbound, as `predict` gives them.")
    elif certificate.setting == "data-dependent":
        found.append("The prior's origin is taken on trust: it is said to be trained on the prior split alone.")
    if each := certificate.class_bounds:
        worst = data.classes[each.bounds.index(max(each.bounds))]
        found.append(
            f"Separately, with {confidence(each.delta)} confidence: the error averaged over the classes is at most "
            f"{percent_up(each.balanced)}, and on the worst, '{worst}', at most {percent_up(max(each.bounds))}."
        )
    return found + list(_why_loose(certificate))


def _why_loose(c: Certificate) -> Iterator[str]:
    if not c.dim or c.disagreement or c.mean_loss or c.bound < _LOOSE * c.dataset.majority_error:
        return
    points = f"Of the bound's {100 * c.bound:.1f} points, {100 * c.train_error:.1f} are errors and the rest are bits."
    other = " a pretrained --model," * (c.setting == "scratch" and len(c.dataset.input_shape) == 3)
    if c.train_error > c.bound / 2:
        yield f"{points} So the errors are to blame. Try --effort thorough,{other} or another architecture."
    else:
        yield (
            f"{points} So the bits are to blame: {c.n:,} examples can pay for few. Try more examples,{other} "
            "or `certify`, which pays for no bits."
        )


def message_parts(certificate: Certificate) -> dict[str, int]:
    return {name: bits for name, bits in certificate.message.breakdown.items() if bits}


def facts(certificate: Certificate) -> list[tuple[str, str]]:
    c, parts = certificate, message_parts(certificate)
    options = ", ".join(_model_options(c))
    rows = [
        ("Bound", f"{amount_up(c.bound, c.loss)} ({c.setting})"),
        (
            error_name(c),
            f"{amount(c.train_error, c.loss)} ({c.train_errors:,} of {c.n:,}{' at the limit' * bool(c.mean_loss)})",
        ),
        (
            f"Test {error_name(c).split()[-1]}",
            "no test data" if c.test_error is None else f"{amount(c.test_error, c.loss)} (for information only)",
        ),
        ("Surrogate" if c.disagreement else "Model", f"{c.model} ({options})" if options else c.model),
    ]
    rows += [(what, f"{limit}; seen: {seen}") for what, limit, seen in map(described, c.claims)]
    if c.mean_loss and c.mean_loss.bits_per_byte is not None:
        stated = c.dataset.options
        rows.append(("Tokens", f"{stated.get('tokenizer', 'its own')}, {stated.get('context')} at a time"))
        rows.append(("Bits per byte", f"{c.mean_loss.bits_per_byte:.3f} (as its author measured)"))
        if hoeffding := c.other_bounds.get("hoeffding"):
            rows.append(("SubLoRA's inequality", f"{amount_up(hoeffding, c.loss)} (for comparison only)"))
    if c.dim:
        rows.append(("Message", f"{c.message.bits:,} bits: " + ", ".join(f"{k} {bits:,}" for k, bits in parts.items())))
        code = "a path in a tree" if isinstance(c.message.decoded(), InTree) else f"{c.levels} levels"
        rows.append(("Subspace", f"{c.projector}, d = {c.dim:,}, {code}"))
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
    rows = "".join(
        f"<tr><th>{html.escape(name)}</th><td>{html.escape(value)}</td></tr>" for name, value in facts(certificate)
    )
    notes = "".join(f"<p>{html.escape(remark)}</p>" for remark in remarks(certificate))
    return f"<p><strong>{html.escape(guarantee(certificate))}</strong></p>{notes}<table>{rows}</table>"
