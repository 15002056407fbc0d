"""The inequality for any limited loss: against another computation, the bound on errors, and known risks."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq

from pacbound.format import bounds
from pacbound.format.losses import limited


def by_betting(losses, limit, stake, c):
    """The root of the sum of ln(1 + lambda (mu - X) / (b - mu)), with the lambda that this stake stands for at mu."""
    top = limit + limit * math.sqrt(len(losses) / c) / 2 ** (stake + 1)

    def wealth(mu):
        bet = (limit - mu) / (top - mu)
        return sum(math.log(1 + bet * (mu - loss) / (limit - mu)) for loss in losses) - c - math.log(16)

    return brentq(wealth, 0, limit * (1 - 1e-9), xtol=1e-14)


@pytest.mark.parametrize("stake", [0, 3, 9, 15])
def test_the_closed_form_is_the_root_of_the_bettors_wealth(stake):
    losses = np.random.default_rng(0).exponential(2, 500).clip(max=10)
    mean = limited.cautious_mean(losses, limited.ceiling(10, stake, 500, 7))
    assert limited.bound(mean, 10, stake, 500, 7) == pytest.approx(by_betting(losses, 10, stake, 7), abs=1e-8)


def test_pinned_values():
    losses = np.arange(1000) % 10.0
    found, stake, _ = limited.best_stake(losses, 20, len(losses), 50)
    assert found == pytest.approx(min(by_betting(losses, 20, each, 50) for each in range(16)), abs=1e-8)
    assert (round(found, 4), stake) == (5.5551, 15)


@pytest.mark.parametrize("errors, n, c", [(0, 100, 3), (30, 1000, 3), (500, 60_000, 900), (400, 1000, 200)])
def test_on_errors_it_is_catonis_bound_with_the_stake_paid_for(errors, n, c):
    found, exact = (
        limited.best_stake((np.arange(n) < errors) * 1.0, 1, n, c)[0],
        bounds.catoni(errors, n, c + math.log(16)),
    )
    assert exact - 1e-9 <= found <= exact + 0.07 * (exact - errors / n)


def test_it_adapts_to_a_small_spread():
    losses = np.random.default_rng(0).normal(10, 0.5, 50_000)
    gap = limited.best_stake(losses, 20, len(losses), 1000)[0] - losses.mean()
    assert gap < 0.15 * 20 * math.sqrt(1000 / 2 / 50_000)


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.05])
def test_rare_large_losses_fool_it_less_often_than_delta(chance):
    generator, delta, runs = np.random.default_rng(1), 0.1, 300
    risk, fooled, naive = 100 * chance + 0.5 * (1 - chance), 0, 0
    for _ in range(runs):
        losses = np.where(generator.random(150) < chance, 100, generator.random(150))
        fooled += limited.best_stake(losses, 100, len(losses), -math.log(delta))[0] < risk
        naive += losses.mean() + 1.29 * losses.std() / 150**0.5 < risk
    # A normal approximation fails these same samples, which shows that they are hard.
    assert fooled <= delta * runs < naive


def test_the_best_of_many_models_is_covered_once_the_choice_is_paid_for():
    generator, paid, unpaid = np.random.default_rng(2), 0, 0
    for _ in range(20):
        losses = generator.beta(0.5, 2, (1 << 13, 200))
        chosen = losses[losses.mean(axis=1).argmin()]
        paid += limited.best_stake(chosen, 1, len(chosen), math.log(len(losses) / 0.2))[0] < 0.2
        unpaid += limited.best_stake(chosen, 1, len(chosen), math.log(1 / 0.2))[0] < 0.2
    assert paid <= 4 < unpaid
