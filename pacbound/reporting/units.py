"""A loss's amounts as text: rates as percentages, and anything else in its own units."""

from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Decimal

from pacbound.reporting.percentages import percent_up

_NAMES = {"mae": "absolute error", "brier": "Brier score", "log": "log loss", "bits-per-token": "bits per token"}


def is_rate(loss: str) -> bool:
    return loss not in _NAMES


def name_of(loss: str) -> str:
    return _NAMES.get(loss, "error")


def amount(value: float, loss: str) -> str:
    return f"{value:.2%}" if is_rate(loss) else _digits(value, ROUND_HALF_EVEN)


def amount_up(bound: float, loss: str) -> str:
    return percent_up(bound) if is_rate(loss) else _digits(bound, ROUND_CEILING)


def _digits(value: float, rounding: str) -> str:
    """Four significant ones, or a whole number."""
    exact = Decimal(value)
    if value >= 1e15:
        return f"{value * (1 + 1e-3):.3e}"
    return f"{exact.quantize(Decimal(1).scaleb(min(exact.adjusted() - 3, 0)), rounding):,f}"
