"""The generalization gaps of Liu et al. (2021), with and without discretization. None of them is a certificate."""

import math
from typing import Annotated, Self

from pydantic import Field, ValidationError

from pacbound.format.certificate import Certificate
from pacbound.format.support.errors import InputError
from pacbound.format.support.records import Record
from pacbound.settings import refused_value

Constant = Annotated[float, Field(ge=0, le=1e30)]


class Constants(Record):
    """What the theorems take as known, for a loss J. Distances are Euclidean, as in section C.1."""

    alpha: Constant = Field(description="A bound on the loss")
    radius: Constant = Field(description="R_H, the largest norm of a vector at the bottleneck")
    lipschitz: Constant = Field(description="The loss's Lipschitz constant in that vector")
    parameters: Constant = Field(description="zeta, the number of the encoder's parameters")
    parameter_radius: Constant = Field(description="R_Theta, their norm")
    codebook_radius: Constant = Field(description="R_E, the codebook's norm")
    parameter_lipschitz: Constant = Field(description="L_d, the gap's Lipschitz constant in the parameters")
    rho: int = Field(ge=1, le=1000, description="The free whole number of Theorems 3 and 4")

    @classmethod
    def of(cls, values: dict[str, float]) -> Self:
        if unknown := set(values) - set(cls.model_fields):
            raise InputError(f"--constants has no {min(unknown)!r}. It has: {', '.join(cls.model_fields)}.")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"The constant {error.errors()[0]['loc'][0]} {refused_value(error)}.") from error


def lemma_one(certificate: Certificate) -> float | None:
    """Lemma 1's bound on the error, at most 1, for a table over a bottleneck. For any other certificate, None."""
    size = certificate.prior.options.get("bottleneck") if certificate.prior else None
    # A message may name a built-in model instead, whatever the prior. Only the declared one has `tune`.
    if certificate.dim and "tune" not in certificate.model_options:
        return None
    match size:
        case [int(levels), int(groups)] if min(levels, groups) > 0:
            classes = len(certificate.dataset.classes)
            gap = _multinomial_gap(_power(levels, groups), classes, 0, certificate.n, certificate.delta)
            return min(1.0, certificate.train_error + gap)
    return None


def theorem_one(levels: int, groups: int, n: int, delta: float, constants: Constants) -> float:
    """With discretization, for each cell."""
    return constants.alpha * _hoeffding_gap(groups * math.log(levels), n, delta)


def theorem_two(features: int, n: int, delta: float, constants: Constants) -> float:
    """Without discretization, for each ball of a cover. The ball's share of the examples is taken as 1."""
    gap = _hoeffding_gap(features * math.log(4 * math.sqrt(n * features)), n, delta)
    return constants.alpha * gap + constants.lipschitz * constants.radius / math.sqrt(n)


def theorem_three(
    features: int, levels: int, groups: int, classes: int, n: int, delta: float, constants: Constants
) -> float:
    """With discretization, for every encoder, codebook and head at once. The codebook has L m / G numbers."""
    dim = constants.parameters + levels * features // groups
    radius = math.hypot(constants.parameter_radius, constants.codebook_radius)
    return _uniform_gap(_power(levels, groups), dim, radius, classes, n, delta, constants)


def theorem_four(features: int, classes: int, n: int, delta: float, constants: Constants) -> float:
    """Without discretization, with the vectors covered by (4 sqrt m)^m balls of radius R_H / 2."""
    balls = _power(4 * math.sqrt(features), features)
    gap = _uniform_gap(balls, constants.parameters, constants.parameter_radius, classes, n, delta, constants)
    return gap + constants.lipschitz * constants.radius


def _hoeffding_gap(log_cells: float, n: int, delta: float) -> float:
    return math.sqrt((log_cells + math.log(2 / delta)) / (2 * n))


def _multinomial_gap(cells: float, classes: int, log_cover: float, n: int, delta: float) -> float:
    """Bretagnolle-Huber-Carol over the pairs of a cell and a class. The text has two classes, and so 4 L^G ln 2."""
    return math.sqrt((2 * classes * cells * math.log(2) + 2 * (log_cover - math.log(delta))) / n)


def _uniform_gap(
    cells: float, dim: float, radius: float, classes: int, n: int, delta: float, constants: Constants
) -> float:
    """A ball of parameters is covered by (2 R sqrt(dim) / r)^dim balls of radius r = L_d^(1/rho - 1) / sqrt(n)."""
    lipschitz, exponent = constants.parameter_lipschitz, 1 / constants.rho
    log_cover = dim * math.log(max(1, 2 * radius * lipschitz ** (1 - exponent) * math.sqrt(dim * n)))
    gap = _multinomial_gap(cells, classes, log_cover, n, delta)
    return (constants.alpha * gap if constants.alpha else 0) + lipschitz**exponent / math.sqrt(n)


def _power(base: float, exponent: int) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf
