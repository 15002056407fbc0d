"""A command that is cut short while it writes, by a full disk or a kill, loses nothing that was finished."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import pacbound
from pacbound import files

resource = pytest.importorskip("resource")

COMMANDS = {
    "compute": ("compute", "--model", "linear", "--dim", "9", "--effort", "quick", "--out", "old.json"),
    "predict": ("predict", "r.json", "data.npz", "--out", "old.csv"),
    "export": ("export", "r.json", "--out", "old.safetensors"),
    "compress-filters": ("compress-filters", "r.json", "--dataset", "data.npz", "--out", "old.json"),
    "analyze": (
        "analyze",
        "r.json",
        "--dataset",
        "data.npz",
        "--examples",
        "8",
        "--sign-draws",
        "0",
        "--out",
        "old.json",
    ),
    "report": ("report", "r.json"),
}
KILLED = """
import os, pathlib, pacbound.cli.main as cli

def replace(scratch, path, replace=pathlib.Path.replace):
    return replace(scratch, path) if "unfinished" in path.parts else os.kill(os.getpid(), 9)

pathlib.Path.replace = replace
cli.main()
"""


@pytest.fixture(scope="module")
def finished(bars, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    np.savez(folder / "data.npz", **dict(zip("xy", bars(100), strict=True)))
    pacbound.compute("cnn", folder / "data.npz", dim=20, epochs=1, effort="quick", out=folder / "r.json")
    pacbound.report(folder / "r.json")
    for name in ("old.json", "old.csv", "old.safetensors"):
        (folder / name).write_text("finished earlier")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".writing-" not in str(path)}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_is_named_and_loses_nothing(finished, pacbound_cli, monkeypatch, command):
    monkeypatch.chdir(finished)
    before, limits = contents(finished), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        code, _, err = pacbound_cli(*COMMANDS[command])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == 2 and "Cannot write" in err
    assert contents(finished) == before and not list(finished.rglob(".writing-*"))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_while_writing_loses_nothing(finished, command):
    """The kill comes after the result's bytes, and before they take the place of the old file."""
    before = contents(finished)
    done = subprocess.run([sys.executable, "-c", KILLED, *COMMANDS[command]], cwd=finished)
    assert done.returncode == -signal.SIGKILL
    assert contents(finished) == before
    for scratch in list(finished.rglob(".writing-*")):
        shutil.rmtree(scratch)


def test_training_outlives_a_certificate_that_cannot_be_saved(pacbound_cli, monkeypatch, tmp_path):
    def full(*_):
        raise pacbound.InputError("Cannot write")

    command = ("compute", "--model", "linear", "--dim", "18", "--effort", "quick")
    with monkeypatch.context() as disk:
        disk.setattr(files, "write_text", full)
        assert pacbound_cli(*command)[0] == 2 and not list(tmp_path.iterdir())
    code, _, err = pacbound_cli(*command)
    assert code == 0 and "Resuming" in err and (tmp_path / "pacbound-report.json").exists()


@pytest.mark.parametrize("out", ["c.toml", "link.json", "prior-0123456789abcdef.safetensors", "net.py"])
def test_nothing_that_a_run_rests_on_is_written_over(tmp_path, out):
    for name in ("c.toml", "data.csv", "prior-0123456789abcdef.safetensors", "net.py"):
        (tmp_path / name).write_text("# mine")
    (tmp_path / "link.json").hardlink_to(tmp_path / "data.csv")
    with pytest.raises(pacbound.InputError, match="is an input"):
        model = f"{tmp_path / 'net.py'}:build"
        pacbound.compute(model, tmp_path / "data.csv", config=tmp_path / "c.toml", out=tmp_path / out)
