"""Opening a stored certificate to show it or to use it."""

from pathlib import Path

from pacbound.format import arithmetic
from pacbound.format.certificate import Certificate
from pacbound.format.priors import kind_of
from pacbound.format.priors.base import Given, Prior
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath


def opened(certificate: StrPath | Certificate) -> tuple[Certificate, Path | None]:
    """A certificate whose figures follow from each other, and the folder that it lies in."""
    claim, folder = arithmetic.located(certificate)
    if found := arithmetic.problems(claim):
        name = "This certificate" if folder is None else certificate
        raise InputError(f"{name} was edited or damaged, and guarantees nothing. {' '.join(found)}")
    return claim, folder


def open_prior(claim: Certificate, given: Given) -> Prior:
    kind, given = kind_of(claim, given)
    prior = kind.stored(claim, given)
    prior.projector = given.projector
    return prior
