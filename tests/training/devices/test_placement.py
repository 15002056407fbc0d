"""Where tensors are, checked on a stand-in for a GPU."""

import pytest
import torch
from stand_in import DEVICE, StandIn
from torch.optim import Optimizer

import pacbound
from pacbound import pipeline
from pacbound.format import evaluation
from pacbound.training import beam
from pacbound.training.runtime import descent, placement
from pacbound.training.runtime.checkpoints import Checkpoints


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr(evaluation, "choose_device", lambda name: torch.device("cpu") if name == "cpu" else DEVICE)
    # Optimizers ask C++ where their tensors are, and it knows nothing of the stand-in.
    group = Optimizer._group_tensors_by_device_and_dtype
    monkeypatch.setattr(
        Optimizer,
        "_group_tensors_by_device_and_dtype",
        lambda lists: {(lists[0][0].device, dtype): each for (_, dtype), each in group(lists).items()},
    )
    with StandIn() as stand_in:
        yield stand_in


def test_the_stand_in_has_the_rules_of_cuda(device):
    there, here = torch.ones(3, device=DEVICE), torch.ones(3)
    layer = torch.nn.Linear(3, 2).to(DEVICE)
    assert layer(there[1:].repeat(2)[:3] * torch.tensor(2.0)).device == DEVICE
    for mistake in (lambda: there + here, lambda: layer(here), lambda: here[there.long()], there.numpy):
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake()
    assert (there.cpu() + here).tolist() == [2, 2, 2] and float(there.sum()) == 3
    assert device.reads == [3, 1]


def test_each_kind_keeps_its_tensors_together(device, kind, bars):
    options = kind(*bars(150))
    certified = pacbound.compute(epochs=2, quant_epochs=1, **options)
    assert device.writes, "it ran on the device"
    for where in ("cpu", "auto"):
        assert pacbound.verify(certified, options["dataset"], model=options["model"], device=where)
    assert len(certified.predict(options["dataset"][0], "auto").classes) == 150


@pytest.mark.parametrize("options", [{"levels": 3}, {"quantizer": "lattice"}, {"prior_fraction": 0.5}], ids=str)
def test_an_epoch_reads_three_numbers_and_writes_its_order(device, bars, monkeypatch, options):
    epochs, run_epoch = [], descent._Training.run_epoch

    def counted(self, *arguments):
        reads, writes = len(device.reads), len(device.writes)
        run_epoch(self, *arguments)
        epochs.append((tuple(device.reads[reads:]), device.writes[writes:] == [len(self.batches)]))

    monkeypatch.setattr(descent._Training, "run_epoch", counted)
    pacbound.compute("mlp", bars(600), dim=100, epochs=2, quant_epochs=2, effort="quick", **options)
    # The first epoch in a subspace also tries which shortcuts the network allows.
    assert len(epochs) >= 4 and set(epochs) <= {((3,), True), ((1, 3), True)} and epochs[-1] == ((3,), True)


def test_brief_epochs_write_one_checkpoint(bars, monkeypatch):
    saved, save = [], Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *call: saved.append(call[2].get("epochs")) or save(*call))
    monkeypatch.setattr(descent, "SECONDS_BETWEEN_CHECKPOINTS", 3600)
    pacbound.compute("mlp", bars(200), dim=20, epochs=5, quant_epochs=3, effort="quick")
    assert list(filter(None, saved)) == [5, 3]


def test_features_and_curvature_stay_on_the_device(device, bars, monkeypatch):
    largest, certify = [], pipeline.certify
    monkeypatch.setattr(pipeline, "certify", lambda *given: largest.append(max(device.reads)) or certify(*given))
    pacbound.compute("scattering", bars(500), dim=100, effort="quick", model_options="size=0")
    assert largest == [4 * 100], "the finalists among the roundings"


def test_the_beam_search_never_involves_the_host(device):
    root = torch.randn(3, 100, 100, device=DEVICE)
    factors = torch.linalg.cholesky_ex(root @ root.mT + torch.eye(100, device=DEVICE), upper=True).L
    assert beam.closest_points(torch.randn(3, 100, device=DEVICE), factors, 8).device == DEVICE
    assert device.reads == device.writes == []


def test_data_that_does_not_fit_streams(device, bars, monkeypatch):
    options = {"dim": 50, "epochs": 3, "effort": "quick", "model_options": "upright=1"}
    resident = pacbound.compute("cnn", bars(300), **options)
    assert 128 * 144 not in device.writes
    monkeypatch.setattr(placement, "has_room", lambda device, size: False)
    device.writes.clear()
    assert pacbound.compute("cnn", bars(300), **options).message == resident.message
    assert device.writes.count(128 * 144) >= 6
