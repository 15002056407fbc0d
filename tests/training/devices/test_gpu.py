"""These skip without CUDA."""

import pytest
import torch
from torch import nn

import pacbound
from pacbound.format import evaluation
from pacbound.training import beam
from pacbound.training.runtime import placement, replay

pytestmark = pytest.mark.gpu


@pytest.fixture
def replays(monkeypatch):
    """Has an entry for each graph that is replayed."""
    seen, real = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: seen.append(1) or real(graph))
    return seen


@pytest.mark.parametrize("made_on, checked_on", [("cuda", "cpu"), ("cpu", "cuda")])
def test_each_kind_verifies_on_the_other_device(kind, bars, made_on, checked_on):
    options = kind(*bars(600))
    certified = pacbound.compute(epochs=12, quant_epochs=3, device=made_on, **options)
    assert (certified.environment["device"] == "cpu") == (made_on == "cpu")
    assert certified.train_error < 0.6, "it has learned something"
    verdict = pacbound.verify(certified, options["dataset"], model=options["model"], device=checked_on)
    assert verdict, verdict.problems


def test_replaying_changes_no_message(kind, bars, monkeypatch, replays):
    options = kind(*bars(600)) | {"epochs": 6, "quant_epochs": 3}
    replayed = pacbound.compute(**options)
    assert replays
    monkeypatch.setattr(replay, "_TRIALS", 0)
    replays.clear()
    assert pacbound.compute(**options).message == replayed.message and not replays


def test_data_that_does_not_fit_streams(bars, monkeypatch):
    options = {"dim": 50, "levels": 3, "epochs": 3, "effort": "quick"}
    resident = pacbound.compute("mlp", bars(), **options)
    monkeypatch.setattr(placement, "has_room", lambda device, size: False)
    assert pacbound.compute("mlp", bars(), **options).message == resident.message


def test_nearly_every_step_is_replayed(bars, replays):
    pacbound.compute("lenet5", bars(6400), dim=100, levels=3, epochs=2, quant_epochs=2, effort="quick")
    assert len(replays) >= 4 * 50 - 4


def test_a_model_that_waits_for_the_device_trains_without_graphs(bars):
    class Asking(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1)) if self.weight.isfinite().all().item() else x

    assert pacbound.compute(Asking(144, 3), bars(1500), dim=40, epochs=12, effort="quick").bound < 0.4


def test_the_beam_finds_what_it_finds_on_a_cpu():
    generator = torch.Generator().manual_seed(0)
    root, targets = torch.randn(200, 200, generator=generator), torch.randn(2, 200, generator=generator)
    factors = beam.factorise(root @ root.T, 10).expand(2, -1, -1)
    on_gpu = beam.closest_points(targets.cuda(), factors.cuda(), 32)
    assert torch.equal(on_gpu.cpu(), beam.closest_points(targets, factors, 32))


def test_a_sweep_gives_each_point_the_message_that_it_has_alone(bars, tmp_path):
    data, options = bars(3000), {"epochs": 4, "quant_epochs": 3, "effort": "quick"}
    found = pacbound.sweep("lenet5", data, dim=[60, 90], levels=[3, 5, None], out=tmp_path, **options)
    assert len(found.done) == 6
    for point in found.points:
        alone = pacbound.compute("lenet5", data, dim=point.options.dim, levels=point.options.levels, **options)
        assert pacbound.Certificate.read(tmp_path / point.path).message == alone.message


def test_certification_turns_tf32_off():
    x, kernel = torch.randn(8, 64, 16, 16), torch.randn(64, 64, 3, 3)
    found = evaluation.run(lambda batch: torch.conv2d(batch, kernel.cuda()), x.numpy(), torch.device("cuda"), "")
    torch.testing.assert_close(
        torch.from_numpy(found).double(), torch.conv2d(x.double(), kernel.double()), atol=1e-3, rtol=0
    )
