"""Points take turns only on a GPU, but the turns themselves work on any device."""

import threading

import pytest
import torch

import pacbound
from pacbound.sweeps import runner
from pacbound.training.runtime import descent, turns

CPU = torch.device("cpu")
GRID = {"model": "mlp", "dim": [8, 12], "levels": [3, 5], "epochs": 3, "quant_epochs": 2}


@pytest.fixture
def side_by_side(monkeypatch):
    monkeypatch.setattr(runner, "SIDE_BY_SIDE_ON", ("cpu", "cuda"))


def messages(found, folder):
    return [pacbound.Certificate.read(folder / point.path).message for point in found.points]


def test_points_get_the_messages_that_they_get_one_by_one(small_sweep, side_by_side, out, tmp_path, monkeypatch):
    epochs, run_epoch = [], descent._Training.run_epoch
    monkeypatch.setattr(descent._Training, "run_epoch", lambda *call: epochs.append(call[3]) or run_epoch(*call))
    state = torch.get_rng_state()
    together = messages(small_sweep(**GRID), out)
    assert torch.equal(state, torch.get_rng_state())
    assert len(epochs) == 2 * 3 + 4 * 2, "each training is done once"
    assert set(epochs[:3]) == {"Training 8 coordinates", "Training 12 coordinates"}

    monkeypatch.setattr(runner, "SIDE_BY_SIDE_ON", ())
    assert together == messages(small_sweep(**GRID, out=tmp_path / "apart"), tmp_path / "apart")


def test_a_point_that_runs_out_of_memory_beside_others_runs_again_alone(small_sweep, side_by_side, monkeypatch):
    compute = runner.pipeline.compute

    def greedy(experiment, plan, shares):
        if plan.subspace.dim == 12 and threading.current_thread() is not threading.main_thread():
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return compute(experiment, plan, shares)

    monkeypatch.setattr(runner.pipeline, "compute", greedy)
    assert [point.status for point in small_sweep(**GRID).points] == ["done"] * 4


def test_only_one_run_is_ever_between_its_turns():
    inside, crowds = set(), []

    def work(name):
        for _ in range(50):
            inside.add(name)
            torch.ones(200, 200) @ torch.ones(200, 200)
            crowds.append(len(inside))
            inside.remove(name)
            turns.give_way(CPU)
        return name.upper()

    assert dict(turns.side_by_side(work, "abcde", 3)) == {name: name.upper() for name in "abcde"}
    assert crowds == [1] * 250


def test_a_failure_stops_the_runs_that_train_and_those_that_wait():
    def work(name):
        if name == "failing":
            raise OSError("full")
        with turns.alone("one stage"):
            while True:
                turns.give_way(CPU)

    threads = threading.active_count()
    with pytest.raises(OSError, match="full"):
        list(turns.side_by_side(work, ["training", "waiting", "failing", "queued"], 3))
    assert threading.active_count() == threads
