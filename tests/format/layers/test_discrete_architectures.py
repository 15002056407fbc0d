"""The RIM, the transformer layer and the graph layer: alone, as built-in models, and in the benchmark."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pacbound
from pacbound.format import evaluation
from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.layers.message_passing import DiscreteMessagePassing
from pacbound.format.layers.near_ties import spoiling_near_ties
from pacbound.format.layers.rim import RIM
from pacbound.format.layers.transformer import DiscreteTransformerLayer
from pacbound.format.priors.batch_statistics import refuse_batch_dependence
from pacbound.format.support.errors import InputError
from pacbound.training.traffic import Traffic

CPU = torch.device("cpu")


class Silent(nn.Module):
    def forward(self, h):
        return torch.zeros_like(h)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", [RIM, DiscreteTransformerLayer, DiscreteMessagePassing])
def test_every_weight_learns_and_examples_stay_apart(kind):
    layer, x = kind(8), torch.randn(6, 5, 8)
    with Traffic(layer) as traffic:
        output = layer(x)
    (output.square().mean() + traffic.loss()).backward()
    assert output.shape == (6, 5, 96 if kind is RIM else 8)
    assert [name for name, p in layer.named_parameters() if p.grad is None or not p.grad.any()] == []
    refuse_batch_dependence(layer, x)
    assert not any(isinstance(part, DiscreteBottleneck) for part in kind(8, levels=None).modules())


@pytest.mark.parametrize("kind", [DiscreteTransformerLayer, DiscreteMessagePassing])
def test_parts_hear_of_each_other_only_through_the_bottleneck(kind):
    x = torch.randn(2, 4, 8)
    other = torch.cat([x[:, :1], torch.randn(2, 3, 8)], dim=1)
    mute, talking = kind(8, levels=1), kind(8, levels=None)
    assert torch.equal(mute(x)[:, 0], mute(other)[:, 0])
    assert not torch.allclose(talking(x)[:, 0], talking(other)[:, 0])


def test_messages_follow_the_edges():
    layer, x = DiscreteMessagePassing(4, levels=None), torch.randn(1, 3, 4)
    with_edge, without = layer(x, torch.tensor([[0], [2]])), layer(x, torch.zeros(2, 0, dtype=torch.long))
    assert (with_edge != without).any(dim=2).tolist() == [[False, False, True]]


def test_rim_updates_only_its_active_modules():
    rim = RIM(3, hidden=4, modules=5, active=2)
    rim.bottleneck = Silent()
    states = rim(torch.randn(7, 6, 3)).view(7, 6, 5, 4)
    assert ((states[:, 1:] != states[:, :-1]).any(dim=3).sum(dim=2) == 2).all()


def test_rim_adds_a_code_to_each_module():
    rim, x = RIM(3, hidden=4, modules=5, active=2, groups=2), torch.randn(7, 1, 3)
    codebook, spoken = rim.bottleneck.codebook, rim(x)
    rim.bottleneck = Silent()
    added = (spoken - rim(x)).view(-1, 1, 2)
    assert (added - codebook).norm(dim=2).amin(dim=1).max() < 1e-6


@pytest.mark.parametrize("levels", [None, 4])
def test_a_tie_between_modules_reaches_the_logits(levels):
    rim = RIM(1, hidden=4, modules=2, active=1, levels=levels)
    with torch.no_grad():
        # The first step's scores are 0.05 x and 0.05.
        rim.initial.copy_(torch.tensor([[0.025], [0.0]]))
        rim.read.weight.fill_(1), rim.read.bias.zero_()
    x = np.array([[[1.0], [3.0]], [[2.0], [3.0]]], np.float32)

    def spoilt():
        return (evaluation.predict(lambda batch: rim(batch)[:, -1], x, CPU).classes < 0).tolist()

    with spoiling_near_ties():
        assert spoilt() == [True, False]
    assert spoilt() == [False, False]


def test_bad_sizes_of_architectures_are_refused():
    with pytest.raises(InputError, match="from 1 to 3"):
        RIM(2, modules=3, active=4)
    with pytest.raises(InputError, match="divisor"):
        DiscreteTransformerLayer(8, heads=3)


@pytest.mark.parametrize("name", ["rim", "transformer"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 40), (1, 28, 28), (4, 70, 9)])
def test_any_image_is_read_and_a_blank_one_is_no_tie(name, shape, built_in):
    with spoiling_near_ties():
        assert (evaluation.predict(built_in(name, shape, 3), np.zeros((2, *shape), np.uint8), CPU).classes >= 0).all()


@pytest.mark.parametrize("name", ["rim", "transformer"])
def test_built_in_models_learn_and_verify_with_codes_that_no_data_has_touched(name, tmp_path, built_in):
    path = tmp_path / "certificate.json"
    brief = {"epochs": 12, "batch_size": 64, "dim": 150, "levels": 15, "quant_epochs": 0, "rate_weight": 0}
    certified = pacbound.compute(name, "digits", effort="quick", out=path, device="cpu", **brief)
    verdict = pacbound.verify(path, device="cpu")
    assert verdict and certified.train_error < 0.6 and certified.bound < 1
    assert 0 <= certified.train_errors - verdict.errors < 0.06 * certified.n
    fresh, trained = built_in(name, (1, 8, 8), 10), certified.classifier.body
    (key,) = (key for key, _ in fresh.named_buffers())
    assert key.endswith("codebook") and torch.equal(fresh.get_buffer(key), trained.get_buffer(key))


def test_adding_benchmark():
    adding = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "adding.py"))
    x, sums = adding["examples"](50, 7, torch.Generator().manual_seed(0))
    marks = x[..., 1] > 0
    assert (marks.sum(dim=1) == 2).all() and not marks[:, -7:].any()
    torch.testing.assert_close(((x[..., 0] + 1) / 2 * marks).sum(dim=1), sums)
    for method in adding["METHODS"]:
        assert adding["train"](method, 0, 2, 1)(x).isfinite().all()
    assert "| a | 2.0000 ± 1.4142 | 4.0000 ± 0.0000 |" in adding["table"]({"a": [[1, 4], [3, 4]]}, [5, 9])
