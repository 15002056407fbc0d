"""Leaving easy examples out of the backward pass."""

import pytest
import torch
from torch import nn

from pacbound import preparation
from pacbound.listening import listening
from pacbound.settings import Settings
from pacbound.training import objective
from pacbound.training.runtime import descent, thinning
from pacbound.training.runtime.checkpoints import Checkpoints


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
    count = thinning.enough(sizes, len(sizes))
    added = ((weights_drawn(sizes, count, 2000) - 1) * sizes).square().sum(dim=1).mean()
    assert count <= 32 and added <= 0.11 * sizes.square().sum()


@pytest.mark.parametrize("sizes", [torch.ones(128), torch.full((128,), torch.nan), torch.ones(1)])
def test_even_or_broken_losses_are_all_kept(sizes):
    assert thinning.enough(sizes, len(sizes)) == len(sizes)


class Easy:
    """A linear classifier that is sure of most examples, and the size of each batch that it is run on."""

    def __init__(self):
        torch.manual_seed(0)
        self.x, self.weight, self.runs = torch.randn(128, 20), (12 * torch.randn(20, 3)).requires_grad_(), []
        self.y = (self.x @ self.weight).argmax(dim=1)
        self.y[:2] = (self.y[:2] + 1) % 3
        self.thinning = thinning.Thinning(self.forward, self.losses, torch.full((128,), -1.0))

    def forward(self, x):
        self.runs.append(len(x))
        return x @ self.weight

    def losses(self, logits, y):
        return objective.surrogate(logits, y, 0.05), logits.argmax(dim=1) != y

    def figures(self, losses, wrong):
        return losses.detach(), wrong.float(), torch.autograd.grad(losses.sum(), self.weight)[0]

    def whole(self):
        return self.figures(*self.losses(self.x @ self.weight, self.y))

    def thinned(self):
        return self.figures(*self.thinning(self.x, self.y, torch.arange(128)))


def test_a_first_epoch_reports_every_loss_and_nearly_the_whole_gradient():
    easy = Easy()
    (losses, _, exact), (found, _, estimate) = easy.whole(), [easy.thinned() for _ in range(12)][-1]
    assert torch.equal(found, losses) and easy.runs[-2] == 128 and easy.runs[-1] <= 32
    assert 0 < (estimate - exact).norm() < 0.3 * exact.norm()


def test_a_later_epoch_runs_a_part_and_is_right_on_average_even_if_the_old_gradients_mislead():
    easy, steps = Easy(), []
    easy.thinned()
    easy.thinning.begin_epoch()
    misleading = easy.thinning.sizes.flip(0)
    for _ in range(1100):
        easy.thinning.sizes.copy_(misleading)
        steps.append(easy.thinned())
    assert max(easy.runs[-1000:]) <= 64 and easy.thinning.pace < 0.75
    for exact, estimates in zip(easy.whole(), zip(*steps, strict=True), strict=True):
        assert (torch.stack(estimates).mean(dim=0) - exact).norm() < 0.2 * exact.norm()


def test_only_a_network_with_much_work_for_each_weight_is_thinned():
    x = torch.zeros(2, 8, 28, 28)
    heavy, wide, tiny = nn.Conv2d(8, 16, 3), nn.Sequential(nn.Flatten(), nn.Linear(6272, 100)), nn.Conv2d(8, 1, 1)
    assert [thinning.is_worth_thinning(each, each, x) for each in (heavy, wide, tiny)] == [True, False, False]


def test_a_thinned_run_that_is_interrupted_ends_as_if_it_had_not_been(bars, monkeypatch):
    monkeypatch.setattr(thinning, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(thinning, "_NOISE", 100)
    monkeypatch.setattr(descent, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    settings, parts = Settings.of(model="cnn", dataset=bars(), dim=60, epochs=6, batch_size=32, device="cpu"), set()
    plan, first_part = settings.plan().but(model_options={"mirror": 0, "upright": 0}), thinning.Thinning._first_part

    def train(checkpoints):
        experiment = preparation.open_experiment(preparation.open_task(settings), settings, checkpoints)
        return experiment.problem(plan.subspace).train(plan.training)

    def watched(self, rows):
        parts.add(len((part := first_part(self, rows))[0]))
        return part

    def interrupt(stage, done, steps):
        if stage.startswith("Training") and done > 0.7 * steps:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        train(stopped := Checkpoints())
    monkeypatch.setattr(thinning.Thinning, "_first_part", watched)
    resumed = train(stopped)
    assert min(parts) <= 16
    assert torch.equal(resumed.z, (whole := train(Checkpoints())).z) and torch.equal(resumed.sizes, whole.sizes)


@pytest.mark.parametrize("first", [True, False])
def test_a_run_may_move_to_a_device_that_thins_otherwise(first, bars):
    settings, checkpoints, found = Settings.of(model="mlp", dataset=bars(), dim=20, epochs=2), Checkpoints(), []
    for thins in (first, not first):
        experiment = preparation.open_experiment(preparation.open_task(settings), settings, checkpoints)
        problem = experiment.problem(settings.plan().subspace)
        problem.is_worth_thinning = thins
        found.append(problem.train(settings.plan().training).z)
    assert torch.equal(*found)
