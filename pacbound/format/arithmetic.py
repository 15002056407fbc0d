"""What follows from a certificate's own message, errors, n and delta. It needs no data, so it is checked on opening."""

from pathlib import Path
from typing import Any

from pacbound.format import bounds
from pacbound.format.assumptions import sentences
from pacbound.format.certificate import Certificate, MessageInfo
from pacbound.format.limits import MAX_ROWS
from pacbound.format.losses import LOSSES
from pacbound.format.messages import decode
from pacbound.format.messages.bits import checksum, to_base64
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path
from pacbound.format.support.progress import log
from pacbound.format.support.records import TOLERANCE, same


def consequences(bits: str, charges: int, loss: str, errors: int, n: int, delta: float) -> dict[str, Any]:
    """The fields of a certificate that follow from these."""
    message = decode(bits, charges)
    stored = {"bits": len(bits), "base64": to_base64(bits), "sha256": checksum(bits), "charges": charges}
    return {
        **LOSSES[loss]().figures(errors, n, bounds.complexity(len(bits), delta)),
        **message.fields(),
        "delta": delta,
        "kl_nats": bounds.kl_nats(len(bits)),
        "message": MessageInfo.model_validate(stored | message.lengths()),
    }


def problems(claim: Certificate) -> list[str]:
    """Each figure that does not follow, in a sentence. A bound may be higher than it need be."""
    if claim.n > MAX_ROWS:
        return [f"The field n is over the limit of {MAX_ROWS:,} examples."]
    try:
        bits, errors = claim.message.unpacked(), min(claim.train_errors, claim.n)
        due = consequences(bits, claim.message.charges, claim.loss, errors, claim.n, claim.delta)
    except InputError as error:
        return [f"The message gives no classifier. {error}"]
    due_bounds = {"bound": due.pop("bound"), **due.pop("other_bounds")}
    found = [
        f"The {name} figure of {value:.6g} does not follow from the claimed errors, n and delta, "
        f"which give {due_bounds[name]:.6g}."
        for name, value in [("bound", claim.bound), *claim.other_bounds.items()]
        if value < due_bounds[name] - TOLERANCE
    ]
    found += differences(claim, due | {"format_version": claim.dataset.format_version})
    if len(claim.assumption_codes or ()) != len(claim.assumptions) * claim.dataset.format.spells_out:
        found.append("The field assumptions does not have a sentence for each code.")
    if claim.class_bounds:
        from pacbound.format.losses.class_bounds import add_up

        found += [] if add_up(claim) else ["The bounds on each class do not follow from the errors in each class."]
    return found


def differences(claim: Certificate, due: dict[str, Any]) -> list[str]:
    return [
        f"The field {name} is not what the message, the data and the claimed errors give."
        for name, value in due.items()
        if not same(getattr(claim, name), value)
    ]


def located(certificate: StrPath | Certificate) -> tuple[Certificate, Path | None]:
    """A certificate, and if it came from a file, the folder in which its prior's weights lie."""
    if isinstance(certificate, Certificate):
        return certificate, None
    claim = Certificate.read(certificate)
    due = sentences(claim.assumption_codes or {})
    # Only the codes are checked, so the file's own words for them are never shown.
    if due != claim.assumptions and len(due) == len(claim.assumptions):
        log.warning(f"{certificate} words its assumptions in another way. What they mean is: {' '.join(due)}")
        claim = claim.model_copy(update={"assumptions": due})
    return claim, as_path(certificate).parent
