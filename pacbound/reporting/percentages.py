"""Bounds as text. None is ever shown tighter than it is."""

import math
from decimal import Decimal


def percent_up(bound: float) -> str:
    return f"{math.ceil(bound * 10_000) / 100:.2f}%"


def confidence(delta: float) -> str:
    return f"{((1 - Decimal(str(delta))) * 100).normalize():f}%" if delta >= 1e-12 else f"1 - {delta:g}"


def percent_down(bound: float) -> str:
    return f"{math.floor(bound * 10_000 + 1e-6) / 100:.2f}%"
