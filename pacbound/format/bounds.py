"""Upper bounds on the risk of a classifier that is a function of a message (docs/method.md has the proof).

Each takes the errors on n independent examples and a complexity c = KL + ln(1/delta) in nats. All three
follow from one event of probability at least 1 - delta, so they hold together.
"""

import math
from collections.abc import Callable

import numpy as np

# Added to every root, to cover the rounding in the function that was solved. Another library's root may be SLACK lower.
_ROUND_UP, SLACK = 1e-10, 3e-11


def kl_nats(bits: float) -> float:
    """KL from a point mass to the prior that gives each message of l >= 2 bits the mass 2^-l / l^2."""
    if bits < 2:
        raise ValueError("The prior covers messages of at least 2 bits.")
    return (bits + 2 * math.log2(bits)) * math.log(2)


def catoni(errors: float, n: int, c: float) -> float:
    """Catoni (2007), Theorem 1.2.6, at its best lambda: the largest p with kl(errors/n || p) <= c/n."""
    q = errors / n
    entropy = -q * math.log(q) - (1 - q) * math.log1p(-q) if 0 < q < 1 else 0
    return _largest(lambda p: -q * math.log(p) - (1 - q) * math.log1p(-p) - entropy <= c / n, q)


def binomial(errors: int, n: int, c: float) -> float:
    """Langford (2005): the largest p under which so few errors have probability at least exp(-c)."""
    # scipy's own binomial and beta tails are silently wrong this far out. For p >= errors/n, terms further than
    # 10 sqrt(n) below the last are under exp(-200) of it.
    k = np.arange(max(0, errors - 10 * math.isqrt(n) - 10), errors + 1)
    ways = np.array([math.lgamma(n + 1) - math.lgamma(j + 1) - math.lgamma(n - j + 1) for j in k.tolist()])
    return _largest(lambda p: _log_sum(ways + k * math.log(p) + (n - k) * math.log1p(-p)) >= -c, errors / n)


def hoeffding(errors: int, n: int, c: float) -> float:
    return min(1.0, errors / n + math.sqrt(c / (2 * n)) + _ROUND_UP)


def _log_sum(logs: np.ndarray) -> float:
    return logs.max() + math.log(np.exp(logs - logs.max()).sum())


def _largest(plausible: Callable[[float], bool], low: float) -> float:
    """Bisect [low, 1] and return the upper end of the bracket, so that the result is never too small."""
    high = 1.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if plausible(middle) else (low, middle)
    return min(1.0, high + _ROUND_UP)
