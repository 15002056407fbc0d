"""A certificate's further claims in plain words, and what it would take to meet a requirement."""

import math

import numpy as np
import scipy

from pacbound.format import arithmetic
from pacbound.format.certificate import Certificate, Claim
from pacbound.format.claims import MONOTONE
from pacbound.reporting.percentages import percent_down, percent_up

# By metric: its name, and whether users know it as one minus the rate of errors.
_NAMES = {
    "miss-rate": ("recall", True),
    "false-discovery-rate": ("precision", True),
    "false-positive-rate": ("false-positive rate", False),
    "error": ("error", False),
}
# The chance with which a sample of the suggested size would pass, if the rates stayed as they were seen.
_POWER = 0.8


def described(claim: Claim) -> tuple[str, str, str]:
    """What is bounded, its bound, and what was seen."""
    name, good = _NAMES[claim.metric]
    what = f"{name} where {claim.column} is '{claim.of}'" if claim.column else f"{name} of '{claim.of}'"
    seen = claim.examples - claim.errors if good else claim.errors
    counts = f"{seen / claim.examples:.2%} ({seen:,} of {claim.examples:,})" if claim.examples else "no examples"
    return what[0].upper() + what[1:], _limit(claim.bound, good) if claim.bound < 1 else "not certified", counts


def unmet(certificate: Certificate) -> list[str]:
    if not certificate.required:
        return []
    share = 1 - sum(claim.share for claim in certificate.claims)
    counts = {"examples": certificate.n, "errors": certificate.train_errors, "bound": certificate.bound}
    main = Claim.model_validate(counts | {"metric": "error", "of": "", "share": share})
    found = []
    for metric, limit in certificate.required.items():
        claim = next((each for each in (main, *certificate.claims) if each.metric == metric), None)
        if metric in _NAMES and (claim is None or claim.bound > limit):
            name, good = _NAMES[metric]
            advice = _advice(certificate, claim, limit) if claim and not certificate.disagreement else ""
            found.append(f"Not certified: {name} {_limit(limit, good)}. {advice}".strip())
    return found


def _limit(rate: float, good: bool) -> str:
    return f"at least {percent_down(1 - rate)}" if good else f"at most {percent_up(rate - 1e-12)}"


def _advice(certificate: Certificate, claim: Claim, limit: float) -> str:
    if not claim.examples:
        return "No example bears on it."
    if (seen := claim.errors / claim.examples) >= limit:
        return "It is not met even on these examples, so no sample would do: the model must improve."
    message = certificate.message.decoded()
    free = math.log(message.choices() or 1) if claim.metric in MONOTONE else 0
    level = math.exp(free - arithmetic.complexity(certificate, claim.share))
    sizes = np.unique(np.geomspace(claim.examples + 1, 1e9, 400).astype(np.int64))
    # With that power, a sample has no more errors than this.
    deviations = scipy.special.ndtri(_POWER)
    errors = np.ceil(sizes * seen + deviations * np.sqrt(sizes * seen * (1 - seen)) - 0.5).clip(0, sizes)
    enough = sizes[scipy.special.bdtr(errors, sizes, limit) <= level] * certificate.n / claim.examples
    if not len(enough):
        return "It is met so narrowly on these examples that no sample would do."
    size = float(f"{enough[0]:.2g}")
    return (
        f"A fresh sample of about {size:,.0f} examples would probably do. It must be a new one: topping these up and "
        "trying again spends delta again."
    )
