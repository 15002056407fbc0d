"""Edited certificates, damaged checkpoints, full disks, closed pipes and other accidents."""

import errno
import json
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

import pacbound
from pacbound import files
from pacbound.training.runtime.checkpoints import Checkpoints

QUICK = {"effort": "quick", "dim": 20, "epochs": 10}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    pacbound.compute("linear", effort="quick", out=(path := tmp_path_factory.mktemp("accidents") / "r.json"))
    return path


@pytest.mark.parametrize("edit", [{"bound": 0.01}, {"n": 10**6}, {"delta": 1e-9}, {"train_errors": 0}], ids=str)
def test_an_edited_certificate_is_shown_nowhere(pacbound_cli, report, tmp_path, edit):
    (tmp_path / "e.json").write_text(json.dumps(json.loads(report.read_text()) | edit))
    assert pacbound_cli("verify", "e.json", "--no-data")[0] == 1
    for command in (("report",), ("export", "--out", "m.safetensors"), ("analyze",)):
        code, _, err = pacbound_cli(*command, "e.json")
        assert code == 2 and "edited or damaged" in err
    assert not list(tmp_path.glob("*.html"))


def test_an_edited_summary_of_a_sweep_is_not_drawn(tmp_path):
    pacbound.sweep("linear", dim=[18, 27], effort="quick", out=tmp_path)
    summary = json.loads((tmp_path / "sweep.json").read_text())
    summary["points"][0]["bound"] = 0.01
    (tmp_path / "sweep.json").write_text(json.dumps(summary))
    with pytest.raises(pacbound.InputError, match="does not agree"):
        pacbound.report(tmp_path)


def test_a_check_without_data_says_what_it_left_out_and_loads_no_torch(pacbound_cli, report, new_python):
    code, out, _ = pacbound_cli("verify", report, "--no-data")
    assert code == 0 and "Not checked: the number of errors" in out and "Verified" not in out
    assert "holds" not in json.loads(pacbound_cli("verify", report, "--no-data", "--json")[1])
    code = "import sys, pacbound; assert pacbound.verify(sys.argv[1], no_data=True); print('torch' in sys.modules)"
    assert new_python(code, report).strip() == "False"


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_closed_pipe_changes_no_verdict(report, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pacbound", "verify", report, "--no-data", *options]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_ctrl_c_during_the_imports_shows_no_traceback():
    code = """if True:
        import runpy, sys
        class Interrupting:
            def find_spec(self, name, *_):
                if name == "pydantic":
                    raise KeyboardInterrupt
        sys.meta_path.insert(0, Interrupting())
        runpy.run_module("pacbound", run_name="__main__")"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_damaged_checkpoint_counts_as_none(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("stage", {"z": torch.ones(1000)})
    whole = (path := tmp_path / "stage.pt").read_bytes()
    assert checkpoints.load("stage")["z"].sum() == 1000
    for damaged in (b"", whole[:2000], whole[:2000] + b"!" + whole[2001:]):
        path.write_bytes(damaged)
        assert checkpoints.load("stage") is None


def test_a_full_cache_costs_only_the_chance_to_resume(bars, monkeypatch, caplog):
    expected = pacbound.compute("mlp", bars(), **QUICK).message

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", full)
    assert pacbound.compute("mlp", bars(), **QUICK).message == expected
    assert caplog.text.count("cannot be resumed") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_an_export_past_the_room_on_disk_ends_in_a_message(report, tmp_path):
    limit = "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    code = f"{limit}; runpy.run_module('pacbound', run_name='__main__')"
    command = [sys.executable, "-Bc", code, "export", report, "--out", tmp_path / "m.pt2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "Cannot write" in done.stderr and not list(tmp_path.iterdir())


class Drifting(nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1)) * (-1 if torch.compiler.is_exporting() else 1)


@pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
def test_an_export_that_computes_something_else_is_not_saved(bars, tmp_path, suffix):
    with pytest.raises(pacbound.InputError, match="does not give the certified"):
        pacbound.compute(Drifting(144, 3), bars(), **QUICK).export(tmp_path / f"m{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mask", [-1e9, -torch.inf])
def test_a_masked_class_makes_no_near_ties(bars, mask):
    class Masking(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1)).masked_fill(torch.arange(3, device=x.device) == 2, mask)

    x, y = bars(classes=2)
    y[0] = 2
    assert pacbound.compute(Masking(144, 3), (x, y), **QUICK).train_error < 0.2


@pytest.mark.parametrize("prefix", ["module._orig_mod.", "net.model."])
def test_a_checkpoint_from_a_wrapper_loads(bars, tmp_path, prefix):
    network = nn.Sequential(nn.Flatten(), nn.Linear(144, 3))
    weights = {prefix + name: value for name, value in network.state_dict().items()}
    torch.save(
        {"state_dict": weights | {"loss.weight": torch.ones(3)} if "net" in prefix else weights}, tmp_path / "c.pt"
    )
    found = pacbound.compute(network, bars(), prior_weights=tmp_path / "c.pt", pretrained_on="nothing", tune="none")
    x = found.prepare(bars()[0])
    torch.testing.assert_close(found.classifier(x), network(x).detach())
