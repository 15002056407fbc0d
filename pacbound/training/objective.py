"""A smooth stand-in for the bound: a loss near the 0-1 error, plus the price of the message's length."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pacbound.format import bounds
from pacbound.format.data.task import UNKNOWN
from pacbound.training.lengths import complexity_of_bits

# What a coordinate costs, about, in a message that is near its best.
BITS_PER_COORDINATE = 0.95
HEADER_BITS = 35


def surrogate(logits: Tensor, targets: Tensor, power: float | Tensor) -> Tensor:
    """(1 - p^power) / power for each example: cross-entropy, but giving up on hopeless examples as the error does.

    Classes lie along axis 1. Targets are labels, or a teacher's probabilities.
    """
    ignored = -100 if targets.is_floating_point() else UNKNOWN
    surprise = functional.cross_entropy(logits.float(), targets, reduction="none", ignore_index=ignored)
    exponent = -power
    return torch.expm1(exponent * surprise) / exponent


def expected_bits(dim: int) -> float:
    return HEADER_BITS + BITS_PER_COORDINATE * dim


def estimated_bound(error: float, bits: float, n: int, delta: float) -> float:
    """For choosing among candidates. It is never reported."""
    return bounds.catoni(error * n, n, complexity_of_bits(bits, delta))


def errors_per_nat(error: float, dim: int, n: int, delta: float) -> float:
    """The share of errors that costs the bound as much as one nat of message.

    The bound p solves kl(q || p) = c/n, so the ratio of its derivatives in c and in q is
    1 / (n ln(p (1 - q) / (q (1 - p)))).
    """
    q = _inside(error, n)
    p = min(estimated_bound(q, expected_bits(dim), n, delta), 0.999)
    return 1 / (n * math.log(p * (1 - q) / (q * (1 - p))))


def price_of_a_nat(error: float, loss: float, dim: int, n: int, delta: float) -> float:
    """The loss that is worth one nat of message. It is taken to move in proportion to the error, within limits."""
    return min(max(loss / _inside(error, n), 1.0), 4.0) * errors_per_nat(error, dim, n, delta)


def _inside(error: float, n: int) -> float:
    return min(max(error, 1 / n), 0.99)
