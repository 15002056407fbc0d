"""What follows from a certificate's own message, errors, n and delta. It needs no data, so it is checked on opening."""

from pathlib import Path
from typing import Any

from pacbound.files import StrPath
from pacbound.format import bounds
from pacbound.format.certificate import MAX_ROWS, Certificate, MessageInfo, located
from pacbound.format.losses import class_bounds
from pacbound.format.messages import bits
from pacbound.format.messages.message import decode
from pacbound.format.support.errors import InputError
from pacbound.format.support.records import TOLERANCE, same


def consequences(message: str, charges: int, errors: int, n: int, delta: float) -> dict[str, Any]:
    """The fields of a certificate that follow from these."""
    decoded, c = decode(message, charges), bounds.complexity(len(message), delta)
    header = decoded.header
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
            charges=charges,
            breakdown=decoded.breakdown,
            estimated_bits=decoded.quantized.estimated_bits,
        ),
        "dim": header.dim,
        "levels": decoded.quantized.levels,
        "projector": header.projector if header.dim else None,
        "model_options": header.options,
        "seed": header.seed,
        # The name of a declared model comes from its prior.
        **({} if header.model == "declared" else {"model": header.model}),
    }


def problems(claim: Certificate) -> list[str]:
    """Each figure that does not follow, in a sentence. A bound may be higher than it need be."""
    if claim.n > MAX_ROWS:
        return [f"The field n is over the limit of {MAX_ROWS:,} examples."]
    try:
        message, errors = claim.message.unpacked(), min(claim.train_errors, claim.n)
        due = consequences(message, claim.message.charges, errors, claim.n, claim.delta)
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
    if claim.class_bounds and not class_bounds.add_up(claim, len(message)):
        found.append("The bounds on each class do not follow from the errors in each class.")
    return found


def differences(claim: Certificate, due: dict[str, Any]) -> list[str]:
    return [
        f"The field {name} is not what the message, the data and the claimed errors give."
        for name, value in due.items()
        if not same(getattr(claim, name), value)
    ]


def opened(certificate: StrPath | Certificate) -> tuple[Certificate, Path | None]:
    """As `located`, for whoever is about to show or use a certificate without verifying it."""
    claim, folder = located(certificate)
    if found := problems(claim):
        name = "This certificate" if folder is None else certificate
        raise InputError(f"{name} was edited or damaged, and guarantees nothing. {' '.join(found)}")
    return claim, folder
