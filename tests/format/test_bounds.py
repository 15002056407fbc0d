import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacbound.format import bounds
from pacbound.training.lengths import complexity_of_bits

# n, errors, bits, delta, then KL and the three bounds from 40-digit arithmetic. The fifth and sixth rows are
# the CIFAR-10 and CIFAR-100 transfer results of Lotfi et al. (2022).
REFERENCE = [
    (60000, 0, 5000, 0.05, 3482.770289182559, 0.056440733303305596, 0.056440733303305596, 0.17043488545130936),
    (60000, 10, 1000, 0.05, 706.9626911179096, 0.012642287753432043, 0.012607845067052438, 0.07708428620165268),
    (60000, 1200, 2200, 0.05, 1540.3162225105725, 0.06929064520614574, 0.06920048972404473, 0.1334060534386696),
    (60000, 6400, 2155, 0.05, 1509.083266111758, 0.1887032443391372, 0.18856246663546028, 0.21891932062138436),
    (50000, 6810, 8464, 0.05, 5884.884890567573, 0.350708378362821, 0.35060404184337124, 0.37884955435444606),
    (50000, 22945, 22464, 0.05, 15590.897602712263, 0.8127447054367644, 0.8126981189114741, 0.8537910398449908),
    (73257, 54144, 967, 0.05, 684.0217205923738, 0.7960207294434789, 0.7958490787045779, 0.8075735415350063),
    (1437, 150, 298, 0.05, 217.9520467798745, 0.3434253521046141, 0.3413741606969242, 0.3816532116443214),
    (100, 0, 2, 0.05, 2.772588722239781, 0.05605106630122608, 0.05605106630122608, 0.1698281630913108),
    (10000, 50, 40, 1e-09, 35.103646130625684, 0.016479292748923898, 0.016122887613865957, 0.0578331865249353),
    (1000, 1000, 50, 0.05, 42.48140503885356, 1.0, 1.0, 1.0),
    (500, 25, 5000, 0.05, 3482.770289182559, 0.9994725151568419, 0.9994697247770545, 1.0),
    (1281167, 500000, 700000, 0.01, 485229.9440631898, 0.7916692909217765, 0.7916670304383974, 0.8254382223518425),
]


@pytest.mark.parametrize("n, errors, bits, delta, kl, catoni, binomial, hoeffding", REFERENCE)
def test_bounds_match_high_precision_values_and_are_never_lower(
    n, errors, bits, delta, kl, catoni, binomial, hoeffding
):
    assert bounds.kl_nats(bits) == pytest.approx(kl, rel=1e-14)
    c = complexity_of_bits(bits, delta)
    for function, exact in ((bounds.catoni, catoni), (bounds.binomial, binomial), (bounds.hoeffding, hoeffding)):
        assert exact <= function(errors, n, c) <= exact + 1e-9


def test_catoni_is_the_infimum_over_lambda():
    n, errors, c = 5000, 400, 300.0
    lambdas = np.geomspace(10, 1e5, 200_000)
    values = np.expm1(-(lambdas * errors / n + c) / n) / np.expm1(-lambdas / n)
    assert bounds.catoni(errors, n, c) == pytest.approx(values.min(), abs=1e-8)


@given(st.integers(1, 10**6), st.floats(0, 1), st.integers(2, 10**5), st.floats(1e-12, 0.99))
def test_the_three_bounds_are_ordered(n, fraction, bits, delta):
    errors, c = round(n * fraction), complexity_of_bits(bits, delta)
    assert errors / n <= bounds.binomial(errors, n, c) <= bounds.catoni(errors, n, c) + 1e-9
    assert bounds.catoni(errors, n, c) <= bounds.hoeffding(errors, n, c) + 1e-9


def test_the_prior_has_mass_under_one():
    assert sum(math.exp(length * math.log(2) - bounds.kl_nats(length)) for length in range(2, 100_000)) < 0.65
    with pytest.raises(ValueError):
        bounds.kl_nats(1)


def test_the_best_of_many_classifiers_fails_at_most_delta_of_the_time():
    """1,024 classifiers of 10 bits all have risk 0.3, and the one that looks best is certified."""
    n, delta, risk, trials = 200, 0.2, 0.3, 400
    best = np.random.default_rng(0).binomial(n, risk, (trials, 1024)).min(axis=1)

    def failures(c):
        return np.mean([bounds.catoni(int(errors), n, c) < risk for errors in best])

    assert failures(complexity_of_bits(10, delta)) <= delta
    assert failures(-math.log(delta)) > 0.9, "without paying for the choice, this simulation should fail"
