"""What follows from a certificate's own message, errors, n and delta. It needs no data, so it is checked on opening."""

import math
from pathlib import Path
from typing import Any

from pacbound.format import bounds
from pacbound.format.assumptions import sentences
from pacbound.format.bounds import SLACK
from pacbound.format.certificate import Certificate
from pacbound.format.limits import MAX_ROWS
from pacbound.format.losses import loss_of
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path
from pacbound.format.support.progress import log
from pacbound.format.support.records import TOLERANCE, same


def kl_nats(claim: Certificate) -> float:
    choices = claim.message.decoded().choices() if claim.dataset.format.holds_out else None
    return bounds.kl_nats(claim.message.bits) if choices is None else math.log(choices)


def complexity(claim: Certificate, share: float | None = None) -> float:
    """In nats, for a statement that has this share of the certificate's delta. The main bound has what is left."""
    share = 1 - math.fsum(each.share for each in claim.claims) if share is None else share
    if share <= 0 or claim.delta_share + (claim.disagreement.share if claim.disagreement else 0) > 1:
        raise InputError("Its shares of delta add up to more than all of it.")
    return kl_nats(claim) - math.log(claim.delta) - math.log(claim.delta_share) - math.log(share)


def consequences(claim: Certificate) -> dict[str, Any]:
    """The fields that follow from a certificate's bits, errors, n and shares of delta."""
    message, loss = claim.message.decoded(), claim.dataset.options.get("loss", "zero-one")
    exact = bool(claim.dataset.format.holds_out and message.choices())
    figures = loss_of(claim.dataset, message.fields()["model_options"]).figures(claim, complexity(claim), exact)
    stored = claim.message.model_copy(update=message.lengths())
    return figures | message.fields() | {"kl_nats": kl_nats(claim), "message": stored, "loss": loss}


def problems(claim: Certificate) -> list[str]:
    """Each figure that does not follow, in a sentence. A bound may be higher than it need be."""
    if claim.n > MAX_ROWS:
        return [f"The field n is over the limit of {MAX_ROWS:,} examples."]
    try:
        due = consequences(claim)
    except InputError as error:
        return [f"The message gives no classifier. {error}"]
    due_bounds = {"bound": due.pop("bound"), **due.pop("other_bounds")}
    found = [
        f"The {name} figure of {value:.6g} does not follow from the claimed errors, n and delta, "
        f"which give {least:.6g}."
        for name, value in [("bound", claim.bound), *claim.other_bounds.items()]
        if value < (least := due_bounds.get(name, math.inf)) * (1 - TOLERANCE) - (0 if due["mean_loss"] else SLACK)
    ]
    found += differences(claim, due | {"format_version": claim.dataset.format_version})
    if len(claim.assumption_codes or ()) != len(claim.assumptions) * claim.dataset.format.spells_out:
        found.append("The field assumptions does not have a sentence for each code.")
    if claim.class_bounds:
        from pacbound.format.losses.class_bounds import add_up

        found += add_up(claim, complexity(claim, 1))
    if claim.claims or claim.disagreement or not claim.dim:
        from pacbound.format.claims import unsupported

        found += unsupported(claim, complexity(claim, 1))
    return found


def differences(claim: Certificate, due: dict[str, Any]) -> list[str]:
    return [
        f"The field {name} is not what the message, the data and the claimed errors give."
        for name, value in due.items()
        if not same(getattr(claim, name), value)
    ]


def located(given: StrPath | Certificate) -> tuple[Certificate, Path | None]:
    """A certificate, and if it came from a file, the folder in which its prior's weights lie."""
    claim, folder = (
        (given, None) if isinstance(given, Certificate) else (Certificate.read(given), as_path(given).parent)
    )
    # Only the codes are checked, so the certificate's own words for them are never shown.
    if (due := sentences(claim.assumption_codes or {})) != claim.assumptions and len(due) == len(claim.assumptions):
        log.warning(f"The certificate words its assumptions in another way. What they mean is: {' '.join(due)}")
        claim = claim.model_copy(update={"assumptions": due})
    return claim, folder
