import csv
import errno
import itertools
import json
import os
from types import SimpleNamespace

import filelock
import pytest

import pacbound
from pacbound import pipeline, preparation
from pacbound.format.support.errors import InputError
from pacbound.listening import listening
from pacbound.reporting.summary import Sweep
from pacbound.training.runtime import descent
from pacbound.training.runtime.checkpoints import Checkpoints


def count_calls(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_points_verify_alone_and_equal_separate_runs(small_sweep, blobs, out, monkeypatch):
    loads, steps = count_calls(monkeypatch, preparation, "open_task"), []
    with listening(lambda stage, done, total: steps.append((stage, done))):
        found = small_sweep(model="mlp", dim=[6, 12], levels=[3, 5])
    assert len(loads) == 1
    assert steps.count(("Training 6 coordinates", 1)) == steps.count(("Training 12 coordinates", 1)) == 1
    assert all(pacbound.verify(out / point.certificate, blobs) for point in found.points)

    saved = json.loads((out / "sweep.json").read_text())
    bounds = [point["bound"] for point in saved["points"]]
    assert saved["best"]["bound"] == min(bounds) == json.loads((out / "best.json").read_text())["bound"]
    assert [float(row["bound"]) for row in csv.DictReader((out / "sweep.csv").read_text().splitlines())] == bounds
    alone = pacbound.compute("mlp", blobs, dim=12, levels=5, effort="quick", epochs=2, quant_epochs=1)
    assert alone.message == pacbound.Certificate.read(out / found.points[-1].certificate).message


def test_a_wider_grid_runs_only_what_is_new_or_damaged(small_sweep, out, monkeypatch):
    first = small_sweep(dim=[4, 6])
    (out / first.points[1].certificate).write_text("{")
    runs = count_calls(monkeypatch, pipeline, "compute")
    assert len(small_sweep(dim=[4, 6, 8], quantizer="kmeans").done) == 3
    assert [plan.subspace.dim for _, plan, _ in runs] == [6, 8]
    (out / "sweep.json").unlink()
    assert len(small_sweep(dim=[4, 6, 8]).done) == 3
    assert len(runs) == 2


def test_other_data_and_settings_are_refused_and_change_nothing(small_sweep, blobs, out):
    small_sweep()
    before, other = contents(out), (blobs[0] + 1, blobs[1])
    for options, words in [
        ({"epochs": 3}, "--epochs was 2, and is now 3"),
        ({"delta": 0.5}, "--delta was 0.05"),
        ({"dataset": other}, "other data"),
        ({"dataset": other, "train_size": 100}, "other data"),
        ({"dataset": other, "shuffle_labels": True}, "other data"),
        ({"test_dataset": other}, "other test data"),
    ]:
        with pytest.raises(InputError, match=words):
            small_sweep(**options)
        assert contents(out) == before


def test_a_second_process_and_a_folder_of_the_users_are_refused(small_sweep, out):
    out.mkdir()
    with filelock.FileLock(out / ".lock"), pytest.raises(InputError, match="Another sweep is running"):
        small_sweep()
    (out / "best.json").write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        small_sweep()
    with pytest.raises(InputError, match="as a folder"):
        small_sweep(out=out / "best.json")
    assert (out / "best.json").read_text() == "mine"


def test_a_failed_point_is_recorded_and_tried_again(small_sweep, monkeypatch):
    real = pipeline.compute
    with monkeypatch.context() as patch:
        patch.setattr(
            pipeline,
            "compute",
            lambda experiment, plan, shares: real(experiment, plan, shares) if plan.subspace.dim > 4 else 1 / 0,
        )
        found = small_sweep(dim=[4, 6], model=["linear", "cnn"], train_size=[None, 5000])
    assert [point.dim for point in found.done] == [6] == [found.best.dim]
    causes = " ".join(point.error for point in found.failed)
    assert all(words in causes for words in ("ZeroDivisionError", "cnn needs images", "has only 401"))
    assert [point.dim for point in small_sweep(dim=[4, 6]).done] == [6, 4]


def test_a_mistake_can_be_corrected_while_nothing_has_finished(small_sweep):
    with pytest.raises(InputError, match=r"No point .* needs images"):
        small_sweep(model="cnn", epochs=7)
    assert [point.status for point in small_sweep().points] == ["done"]


@pytest.mark.parametrize("full_disk", [False, True])
def test_an_interruption_loses_only_the_epoch_in_hand(small_sweep, out, tmp_path, monkeypatch, full_disk):
    options, real, epochs = {"model": "mlp", "dim": [6, 12], "epochs": 3, "quant_epochs": 0}, Checkpoints.save, []

    monkeypatch.setattr(descent, "SECONDS_BETWEEN_CHECKPOINTS", 0)

    def no_room(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def save(self, key, state):
        epochs.extend([state["epochs"]] if "epochs" in state else [])
        if len(epochs) == 5 and not full_disk:
            raise KeyboardInterrupt
        with monkeypatch.context() as patch:
            if len(epochs) == 5:
                patch.setattr(os, "fsync", no_room)
            real(self, key, state)

    monkeypatch.setattr(Checkpoints, "save", save)
    with pytest.raises(InputError, match=r"No space.*make room") if full_disk else pytest.raises(KeyboardInterrupt):
        small_sweep(**options)
    assert [point.status for point in Sweep.read(out / "sweep.json").points] == ["done", "pending"]
    resumed = small_sweep(**options)
    assert epochs == [1, 2, 3, 1, 2, 2, 3]
    whole = small_sweep(**options, out=tmp_path / "whole")
    assert [(p.bound, p.bits) for p in resumed.points] == [(p.bound, p.bits) for p in whole.points]


def test_no_best_is_chosen_across_datasets(small_sweep, blobs, out):
    assert small_sweep().best
    found = small_sweep(train_size=[200, None], shuffle_labels=[False, True])
    assert found.best is None
    assert not (out / "best.json").exists()
    assert set(found.bests) == {"full", "n200", "full-shuffled-labels", "n200-shuffled-labels"}
    assert all(pacbound.verify(out / f"best-{dataset}.json", blobs) for dataset in found.bests)
    assert found.bests["full"].bound < 0.5 < found.bests["full-shuffled-labels"].bound


def test_the_command_marks_the_best_and_the_edge(pacbound_cli, small_sweep, blobs_file, out):
    command = ("sweep", "--dataset", blobs_file, "--model", "linear", "--effort", "quick", "--quant-epochs", 1)
    code, shown, _ = pacbound_cli(*command, "--dim", "4,8", "--levels", "3,5", "--out", out)
    best = Sweep.read(out / "sweep.json").best
    assert code == 0
    assert shown.splitlines()[0].split() == ["L", "=", "3", "L", "=", "5"]
    assert [line.split()[2] for line in shown.splitlines()[1:3] if "*" in line] == [str(best.dim)]
    assert f"edge: --dim {best.dim} is the" in shown
    code, _, error = pacbound_cli(*command, "--executor", "cloud", "--out", out)
    assert (code, error) == (2, "Error: --executor cannot be 'cloud': it should be local or slurm.\n")


def test_a_setup_file_of_the_users_does_not_make_a_folder_ours(small_sweep, tmp_path):
    (tmp_path / "setup.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not a pacbound sweep's set-up"):
        small_sweep(out=tmp_path)
    assert (tmp_path / "setup.json").read_text() == '{"mine": 1}'


def test_a_large_grid_writes_its_summary_less_often_and_still_ends_whole(small_sweep, tmp_path, monkeypatch):
    from pacbound.sweeps import folder

    written, to_csv, clock = [], Sweep.to_csv, itertools.count()
    monkeypatch.setattr(folder, "_SMALL_GRID", 1)
    monkeypatch.setattr(folder, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(Sweep, "to_csv", lambda sweep: written.append(len(sweep.done)) or to_csv(sweep))
    found = small_sweep(out=tmp_path, dim=[4, 6, 8], levels=3)
    assert written == [0, 3] and Sweep.read(tmp_path / "sweep.json") == found
