"""What a message of some length would cost, before there is a certificate."""

import math

from pacbound.format.bounds import kl_nats


def complexity_of_bits(bits: float, delta: float) -> float:
    if not 0 < delta < 1:
        raise ValueError("delta lies strictly between 0 and 1.")
    return kl_nats(bits) - math.log(delta)
