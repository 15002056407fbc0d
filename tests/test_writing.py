"""A command that is cut short while it writes, by a full disk or a kill, loses nothing that was finished."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import pacbound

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


def test_a_kill_while_writing_loses_nothing(finished):
    """Every command writes through `files.replacing`. Here the kill comes after the bytes, before the rename."""
    code = "import os, pacbound.cli.main as cli; os.fsync = lambda _: os.kill(os.getpid(), 9); cli.main()"
    before = contents(finished)
    done = subprocess.run([sys.executable, "-c", code, *COMMANDS["predict"]], cwd=finished, env=os.environ)
    assert done.returncode == -signal.SIGKILL
    assert contents(finished) == before
