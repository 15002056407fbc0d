"""When a sweep takes workers by itself, and the order in which they take points."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

import pacbound
from pacbound.format.losses import zero_one
from pacbound.sweeps import processes, scheduling


@pytest.fixture
def workers(monkeypatch):
    """The number of workers that each sweep asks for. Every point fails in them."""
    asked = []

    def run(jobs, settings, folder, count):
        asked.append(count)
        yield from ((job, "Its process was killed.") for job in jobs)

    monkeypatch.setattr(processes, "run", run)
    monkeypatch.setattr(scheduling, "torch", SimpleNamespace(get_num_threads=lambda: 3))
    monkeypatch.setattr(scheduling, "_LEAST_EXAMPLES", 100)
    monkeypatch.setattr(scheduling, "_BYTES", 1 << 20)
    return asked


@pytest.mark.parametrize(
    "options, asked",
    [
        ({}, [2]),
        ({"dim": [4, 5, 6, 7], "levels": 3}, [3]),
        ({"dim": 4}, []),
        ({"jobs": 1}, []),
        ({"train_size": 50}, []),
        ({"model": "linear"}, []),
        ({"model": nn.Linear(8, 2)}, []),
        ({"quantizer": lambda z, levels, score: (torch.zeros(1), [0] * len(z))}, []),
        ({"prior_fraction": 0.2, "prior_epochs": 1}, []),
    ],
)
def test_only_trainings_of_built_in_networks_get_workers_and_none_is_lost_there(
    options, asked, workers, small_sweep, blobs_file
):
    grid = {"model": "mlp", "dim": [4, 5], "levels": [3, 5], "epochs": 1, "quant_epochs": 0, "device": "cpu"}
    found = small_sweep(dataset=blobs_file, **grid | options)
    assert workers == asked and {point.status for point in found.points} == {"done"}


def test_workers_keep_to_half_the_memory(workers, small_sweep, blobs_file, monkeypatch):
    monkeypatch.setattr(scheduling, "_BYTES", 1 << 50)
    small_sweep(dataset=blobs_file, model="mlp", dim=[4, 5], quant_epochs=0, device="cpu")
    assert not workers


def test_a_worker_begins_a_new_training_and_otherwise_keeps_to_its_own():
    a, b, c = (SimpleNamespace(training=name, costly=None) for name in "abc")
    assert scheduling.next_job([a, b, c], [], {None, "a", "b"}, last=a) is c
    assert scheduling.next_job([a, b], [], {None, "a", "b"}, last=b) is b
    assert scheduling.next_job([a, b], [a], {None, "a", "b"}, last=a) is b
    assert scheduling.next_job([a], [a], {None, "a"}, last=None) is a
    assert scheduling.next_job([a], [a], {None}, last=None) is None


def test_points_that_reach_one_message_share_its_count_and_no_others_do(small_sweep, blobs, out, monkeypatch):
    counted, predict = [], zero_one.predict
    monkeypatch.setattr(zero_one, "predict", lambda *given: counted.append(1) or predict(*given))
    points = small_sweep(dim=[4, 8], levels=[3, 30, 40], quant_epochs=0).points
    messages = {pacbound.Certificate.read(out / point.path).message.sha256 for point in points}
    assert 2 < len(counted) == len(messages) < len(points)
    assert all(pacbound.verify(out / point.path, blobs) for point in points)


def test_a_sweep_goes_on_where_no_worker_can_start(workers, small_sweep, blobs_file, monkeypatch):
    def refuse(*_):
        workers.append("refused")
        raise BlockingIOError("Resource temporarily unavailable")

    monkeypatch.setattr(processes, "run", refuse)
    found = small_sweep(dataset=blobs_file, model="mlp", dim=[4, 5], quant_epochs=0, device="cpu")
    assert workers == ["refused"] and [point.status for point in found.points] == ["done", "done"]
