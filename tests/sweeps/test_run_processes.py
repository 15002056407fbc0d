"""Work in other processes: --jobs, submitit, torchrun, and a run that is killed."""

import json
import os
import signal
import subprocess
import sys

import pytest
import submitit
import torch
from torch import nn

import pacbound
from pacbound.format.data.loading import reload_task
from pacbound.format.data.source import Request
from pacbound.format.support.errors import InputError
from pacbound.sweeps import processes
from pacbound.training.runtime.checkpoints import Checkpoints

ONE_THREAD = {"OMP_NUM_THREADS": "1"}
OPTIONS = {"model": "mlp", "dim": 12, "levels": 3, "effort": "quick", "epochs": 4, "quant_epochs": 1}
KILLED = """
import json, os, signal, sys
import pacbound
from pacbound.training.runtime import descent
from pacbound.training.runtime.checkpoints import Checkpoints

def save(self, key, state, real=Checkpoints.save):
    real(self, key, state)
    if state.get("epochs") == 2:
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoints.save, descent.SECONDS_BETWEEN_CHECKPOINTS = save, 0
pacbound.compute(**json.loads(sys.argv[1]))
"""


def test_jobs_keep_the_order_of_priors_and_outlive_a_killed_worker(small_sweep, blobs, out):
    here = os.getpid()

    class Fatal(nn.Linear):
        def forward(self, x):
            if os.getpid() != here:
                os.kill(os.getpid(), signal.SIGKILL)
            return super().forward(x)

    found = small_sweep(model=[Fatal(8, 2), "linear"], quant_epochs=0, jobs=2)
    assert [(point.status, point.prior) for point in found.points] == [("failed", 0), ("done", 1)]
    assert "process was killed" in found.points[0].error
    assert pacbound.verify(out / "best.json", blobs)


def test_workers_take_the_gpus_in_turn():
    assert [processes.device_for(slot, "auto", 2) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [processes.device_for(1, *case) for case in (("auto", 0), ("cpu", 2), ("cuda:0", 2))] == [
        "auto",
        "cpu",
        "cuda:0",
    ]


def test_submitit_runs_the_points_of_one_training_as_one_task(small_sweep, blobs, out, tmp_path):
    executor = submitit.LocalExecutor(tmp_path / "logs")
    found = small_sweep(levels=[3, 5], quant_epochs=0, executor=executor)
    assert [point.status for point in found.points] == ["done", "done"]
    assert len(list((tmp_path / "logs").glob("*_result.pkl"))) == 1
    assert pacbound.verify(out / "best.json", blobs)


def test_a_sweep_is_refused_where_it_cannot_run(small_sweep, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="login node"):
        small_sweep(executor="slurm")
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(InputError, match=r"-m pip install 'pacbound\[slurm\]'"):
        small_sweep(executor="slurm")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "1")
    with pytest.raises(InputError, match="torchrun is for one large"):
        small_sweep()


def two_ranks(folder, *arguments):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    return subprocess.run(
        [*torchrun, "--nproc-per-node=2", *arguments],
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | ONE_THREAD | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        timeout=180,
    )


def test_ranks_that_would_split_the_data_differently_are_refused(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, numpy as np, pacbound\n"
        "order = np.random.default_rng(int(os.environ['RANK'])).permutation(200)\n"
        "pacbound.compute('mlp', (order / 7, order % 2), prior_fraction=0.5, effort='quick', device='cpu')"
    )
    done = two_ranks(tmp_path, "script.py")
    assert done.returncode and "ranks were given different data" in done.stderr


def test_two_ranks_count_each_error_once(blobs_file, tmp_path):
    # 371 examples are certified. The last batch has one, and so leaves a rank with none.
    options = OPTIONS | {"batch_size": 37, "dim": 10, "model": "linear", "projector": "dense"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    done = two_ranks(tmp_path, "-m", "pacbound", "compute", "--dataset", blobs_file, *flags, "--device=cpu", "--json")
    assert done.returncode == 0, done.stderr
    (path,) = tmp_path.glob("*.json")
    certified = pacbound.load(path)
    assert json.loads(done.stdout)["bound"] == certified.bound
    examples = reload_task(certified.dataset, Request(), blobs_file).train
    wrong = int((certified.classifier(torch.tensor(examples.x)).argmax(dim=1).numpy() != examples.y).sum())
    assert (certified.n, certified.train_errors) == (371, wrong)
    assert 0 < wrong < 371 / 3
    assert pacbound.verify(path, blobs_file)
    # The ranks' gradients add up to those of one process.
    assert certified.bound == pytest.approx(
        pacbound.compute(dataset=blobs_file, device="cpu", **options).bound, abs=0.01
    )


def test_a_killed_compute_resumes_and_gives_the_same_message(blobs_file, tmp_path, monkeypatch):
    monkeypatch.setenv("PACBOUND_CACHE_DIR", str(tmp_path / "cache"))
    options = OPTIONS | {"dataset": str(blobs_file)}
    killed = subprocess.run([sys.executable, "-c", KILLED, json.dumps(options)], env=os.environ | ONE_THREAD)
    assert killed.returncode == -signal.SIGKILL

    epochs, real = [], Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *call: epochs.append(call[2].get("epochs")) or real(*call))
    resumed = pacbound.compute(**options)
    assert epochs[0] == 4, "epoch 3 was too brief to be saved"
    assert not any((tmp_path / "cache" / "unfinished").iterdir())
    assert resumed.message == pacbound.compute(**options).message
