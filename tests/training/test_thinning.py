"""Leaving easy examples out of the backward pass."""

import pytest
import torch
from torch import nn

from pacbound.training import objective
from pacbound.training.runtime import thinning


def skewed(seed=0):
    return torch.rand(128, generator=torch.Generator().manual_seed(seed)) ** 24


def weights_drawn(sizes, count, times):
    torch.manual_seed(0)
    draws = (thinning.draw(sizes, count) for _ in range(times))
    return torch.stack([torch.zeros(len(sizes)).index_put((rows,), weights) for rows, weights in draws])


def test_every_weight_has_a_mean_of_one():
    weights = weights_drawn(torch.linspace(0.2, 4, 12), 5, 6000)
    assert ((weights > 0).sum(dim=1) == 5).all()
    assert weights.mean(dim=0) == pytest.approx(torch.ones(12), abs=0.15)


def test_enough_are_drawn_for_the_noise_to_stay_small():
    sizes = skewed()
    count = thinning.enough(sizes)
    added = ((weights_drawn(sizes, count, 2000) - 1) * sizes).square().sum(dim=1).mean()
    assert count <= 32 and added <= 0.11 * sizes.square().sum()


@pytest.mark.parametrize("sizes", [torch.ones(128), torch.full((128,), torch.nan), torch.ones(1)])
def test_even_or_broken_losses_are_all_kept(sizes):
    assert thinning.enough(sizes) == len(sizes)


def test_a_thinned_step_reports_every_loss_and_nearly_the_whole_gradient():
    torch.manual_seed(0)
    x, weight, seen = torch.randn(128, 20), (4 * torch.randn(20, 3)).requires_grad_(), []
    y = (x @ weight).argmax(dim=1)
    y[:4] = (y[:4] + 1) % 3

    def forward(x):
        seen.extend([len(x)] * torch.is_grad_enabled())
        return x @ weight

    def losses(logits, y):
        return objective.surrogate(logits, y, 0.5), y

    whole, thinned = losses(forward(x), y)[0], thinning.Thinning(forward, losses)
    found = [thinned(x, y)[0] for _ in range(4)][-1]
    exact, estimate = (torch.autograd.grad(each.sum(), weight)[0] for each in (whole, found))
    assert torch.equal(found, whole) and seen[1] == 128 and seen[-1] <= 32
    assert 0 < (estimate - exact).norm() < 0.3 * exact.norm()


def test_only_a_network_with_much_work_for_each_weight_is_thinned():
    x = torch.zeros(2, 8, 28, 28)
    heavy, wide, tiny = nn.Conv2d(8, 16, 3), nn.Sequential(nn.Flatten(), nn.Linear(6272, 100)), nn.Conv2d(8, 1, 1)
    assert [thinning.is_worth_thinning(each, each, x) for each in (heavy, wide, tiny)] == [True, False, False]
