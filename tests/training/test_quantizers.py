import itertools
from functools import partial

import numpy as np
import pytest
import torch

import pacbound
from pacbound import preparation
from pacbound.format.messages import Opening, decode
from pacbound.format.messages.in_subspace import Header
from pacbound.format.support import progress
from pacbound.settings import Settings
from pacbound.training import beam
from pacbound.training.encoding import encode
from pacbound.training.head import lbfgs
from pacbound.training.network import problem as network_problem
from pacbound.training.quantizers import codebook
from pacbound.training.quantizers.kmeans import KMeans
from pacbound.training.quantizers.uniform import Uniform
from pacbound.training.runtime.checkpoints import Checkpoints

kmeans_start, uniform_start = (partial(kind.first_levels, None) for kind in (KMeans, Uniform))


def test_straight_through_gradients_are_the_two_formulas():
    z, levels = torch.tensor([-1.2, 0.1, 0.4, 2.5, 0.0]), torch.tensor([-1.0, 0.0, 0.6, 9.0])
    assigned = torch.tensor([0, 1, 2, 2, 1])
    assert torch.equal(codebook.quantize(z, levels), levels[assigned])
    by_z, by_level = torch.autograd.functional.jacobian(codebook.quantize, (z, levels))
    assert torch.equal(by_z, torch.eye(5))
    assert torch.equal(by_level, torch.eye(4)[assigned])


def test_starts():
    z = torch.tensor([-3.1, -2.9, 0.0, 0.2, 5.0])
    torch.testing.assert_close(kmeans_start(z, 3), torch.tensor([-3.0, 0.1, 5.0]))
    torch.testing.assert_close(uniform_start(z, 3), torch.tensor([-3.1, 0.95, 5.0]))


@pytest.mark.parametrize("start", [kmeans_start, uniform_start])
@pytest.mark.parametrize(
    "values, levels, sent",
    [
        ([0.5], 7, [0.5]),
        ([1.0, 3.0], 1, [2.0, 2.0]),
        ([0.0, 0.0, 1.0, 1.0], 7, [0.0, 0.0, 1.0, 1.0]),
        ([-1e6, 0.0, 1e6], 3, [-65504.0, 0.0, 65504.0]),
        ([0.1, 0.100001], 2, [float(np.float16(0.1))] * 2),
    ],
    ids=["one coordinate", "one level", "fewer values than levels", "outside float16", "equal in float16"],
)
def test_what_is_sent_has_no_empty_level_and_float16_values(start, values, levels, sent):
    z = torch.tensor(values)
    received = decode(encode(Opening(), Header("linear", dim=len(z)), codebook.as_sent(z, start(z, levels)))).quantized
    assert received.coordinates.tolist() == sent
    assert received.levels == len(set(sent))


def test_the_entropy_penalty_pulls_a_coordinate_toward_the_commoner_level():
    z = torch.tensor([0.0] * 20 + [1.0] * 2 + [0.5], requires_grad=True)
    codebook.smooth_length(z, torch.tensor([0.0, 1.0])).backward()
    assert z.grad[-1] > 0.1


def distortion(factor, point, target):
    return float((factor @ (torch.as_tensor(point).float() - target)).square().sum())


def problem(dim, seed):
    generator = torch.Generator().manual_seed(seed)
    root = torch.randn(dim, dim, generator=generator) * torch.logspace(0, -1.5, dim)
    return beam.factorise(root @ root.T, 0.01), torch.randn(dim, generator=generator)


def closest(target, factor, width):
    return beam.closest_points(target[None], factor[None], width, refund=0)[0, 0]


def test_a_wide_beam_finds_the_closest_point():
    factor, target = problem(4, 1)
    best = min(distortion(factor, point, target) for point in itertools.product(range(-4, 5), repeat=4))
    assert distortion(factor, closest(target, factor, 64), target) == pytest.approx(best)


def test_width_one_is_babai_and_a_beam_beats_it_and_plain_rounding():
    factor, target = problem(130, 0)
    babai = torch.zeros(130)
    for i in reversed(range(130)):
        babai[i] = (target[i] - factor[i, i + 1 :] @ (babai - target)[i + 1 :] / factor[i, i]).round()
    assert closest(target, factor, 1).tolist() == babai.tolist()
    wide = closest(target, factor, 128)
    assert (
        distortion(factor, wide, target)
        < distortion(factor, babai, target)
        < distortion(factor, target.round(), target)
    )


def test_searches_in_one_batch_find_what_each_finds_alone():
    factors, targets = map(torch.stack, zip(*(problem(70, seed) for seed in range(3)), strict=True))
    alone = [closest(target, factor, 16) for target, factor in zip(targets, factors, strict=True)]
    assert torch.equal(beam.closest_points(targets, factors, 16, refund=0)[:, 0], torch.stack(alone))


def test_the_rough_length_follows_the_real_one():
    points = (
        torch.randn(6, 900, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.3, 2, 6)[:, None]
    ).round()
    real = torch.tensor(
        [len(encode(Opening(), Header("linear", dim=900), beam.on_grid(point.numpy(), 0))) for point in points]
    )
    header = real - beam.rough_bits(points)
    assert real.max() - real.min() > 1000 and header.max() - header.min() < 8


def test_lbfgs_solves_an_ill_conditioned_quadratic_and_stops():
    curvatures, goal, calls = torch.logspace(-2, 1, 8), torch.arange(8.0), []

    def function(x):
        calls.append(x)
        return 1 + (curvatures * (x - goal) ** 2).sum() / 2, curvatures * (x - goal)

    x, value = lbfgs.minimise(function, torch.zeros(8), 500)
    torch.testing.assert_close(x, goal, atol=0.02, rtol=0)
    assert float(value) == pytest.approx(1) and len(calls) < 100


@pytest.mark.parametrize("levels, stages", [(3, {"Quantizing to 3 levels"}), (11, {"Rounding"})])
def test_a_network_with_enough_levels_takes_them_from_the_lattice(levels, stages, bars, monkeypatch):
    seen = set()
    monkeypatch.setattr(progress, "report", lambda stage, *_: seen.add(stage))
    certified = pacbound.compute("mlp", bars(), dim=40, levels=levels, epochs=20, effort="quick")
    assert {stage for stage in seen if stage.startswith(("Quantizing", "Rounding"))} == stages
    assert certified.levels <= levels and certified.train_error < 0.1


def test_a_sample_rules_out_only_a_candidate_that_is_far_behind(bars, monkeypatch):
    monkeypatch.setattr(network_problem, "_LEAST_SAMPLE", 100)
    settings = Settings.of(model="mlp", dataset=bars(), dim=40, epochs=20)
    experiment = preparation.open_experiment(preparation.open_task(settings), settings, Checkpoints())
    problem = experiment.problem(settings.plan().subspace)
    z = problem.train(settings.plan().training).z
    good, bad = (codebook.as_sent(each, torch.linspace(z.min(), z.max(), 15)) for each in (z, -z))
    near, asked, mean_losses = codebook.as_sent(z, torch.linspace(z.min(), z.max(), 14)), [], problem.mean_losses
    monkeypatch.setattr(
        problem, "mean_losses", lambda zs, share: asked.append((len(zs), share)) or mean_losses(zs, share)
    )
    assert problem.best([bad, good]) is good and asked == [(2, 0)]
    assert problem.best([bad, good, near]) is not bad and asked[1:] == [(1, 0), (2, 1)]
