"""pacbound against plain PyTorch, as ratios from one run. MNIST is read from PACBOUND_DATA_DIR, or downloaded.

python benchmarks/speed.py [--device cuda]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import measure
import torch
from torch import nn

import pacbound
from pacbound import preparation
from pacbound.core.evaluation import as_input
from pacbound.data.loading import load_task
from pacbound.data.task import Task
from pacbound.settings import Settings
from pacbound.training.checkpoints import Checkpoints
from pacbound.training.coordinates import train_in_subspace

BATCH, TRIALS = 128, 3
# Lotfi et al. (2022) reach 11.6% on MNIST with 500 epochs in the subspace and 30 of quantization.
PUBLISHED_BOUND, PUBLISHED_EPOCHS = 0.116, 530


def lenet5() -> nn.Module:
    features = [nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10))


def medians(*works: Callable[[], object]) -> list[float]:
    """Seconds for each, taking turns, after a first round that is not counted."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(TRIALS + 1):
        for work, its in zip(works, times, strict=True):
            began = time.perf_counter()
            work()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            its.append(time.perf_counter() - began)
    return [statistics.median(its[1:]) for its in times]


def epoch_times(task: Task, device: str) -> list[float]:
    """An epoch of LeNet-5: plain eager float32 with Adam; then ours built in, as a user's model, and in float32."""
    x, y = as_input(task.train.x), torch.tensor(task.train.y)
    # On a GPU the usual loop has a DataLoader. On a CPU that would only slow the baseline down.
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), BATCH, shuffle=True)
    network = lenet5().to(device)
    adam = torch.optim.Adam(network.parameters())

    def plain() -> None:
        for inputs, labels in (
            ((x[i], y[i]) for i in torch.randperm(len(x)).split(BATCH)) if device == "cpu" else loader
        ):
            adam.zero_grad()
            nn.functional.cross_entropy(network(inputs.to(device)), labels.to(device)).backward()
            adam.step()

    def ours(model: object, **shortcuts: bool) -> Callable[[], object]:
        settings = Settings.of(model=model, dim=1000, epochs=1, batch_size=BATCH, device=device)
        problem = preparation.open_workbench(task, settings, Checkpoints()).problem(settings)
        problem.shortcuts = replace(problem.shortcuts, **shortcuts)
        return lambda: train_in_subspace(problem, settings, Checkpoints())

    return medians(plain, ours("lenet5"), ours(lenet5), ours("lenet5", bfloat16=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    device, mnist = parser.parse_args().device, Settings.of(dataset="mnist", data_dir=measure.data_dir())
    print(f"{measure.machine()}, on {device}; medians of {TRIALS}")
    task = load_task(mnist)
    steps = -(-len(task.train) // BATCH)
    plain, built_in, users, float32 = epoch_times(task, device)
    print(f"A plain LeNet-5 step: {1000 * plain / steps:.2f} ms")
    print(f"Over that: built in {built_in / plain:.2f}, a user's {users / plain:.2f}, float32 {float32 / plain:.2f}")

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "report.json")
        command = ("compute", "--dataset", "mnist", "--effort", "quick", "--device", device, "--out", out)
        seconds = statistics.median(measure.pacbound(*command).seconds for _ in range(TRIALS))
        bound = pacbound.Certificate.read(out).bound
        assert bound < PUBLISHED_BOUND
        recipe = PUBLISHED_EPOCHS * plain
        print(
            f"Process start to a bound of {bound:.2%}: {seconds:.2f} s, "
            f"against {recipe:,.0f} s extrapolated: {recipe / seconds:.0f}x"
        )

        pacbound.compute("lenet5", "mnist", dim=1000, levels=7, epochs=1, quant_epochs=0, device=device, out=out)
        network = lenet5().to(device)

        def load_and_run() -> None:
            with torch.no_grad():
                for batch in as_input(load_task(mnist).train.x).split(BATCH):
                    network(batch.to(device)).argmax(dim=1)

        baseline, verifying = medians(load_and_run, lambda: pacbound.verify(out, device=device))
        print(f"verify over loading the data plus a plain forward pass ({baseline:.2f} s): {verifying / baseline:.2f}")

    print(f"--help: {statistics.median(measure.pacbound('--help').seconds for _ in range(TRIALS)):.2f} s")
    for kind in ("KronProduct", "KronSum"):
        imports = f"import torch; from pacbound.core.projectors import {kind}; from pacbound.core.seeds import Stream"
        cost = measure.python("-c", f"{imports}; {kind}(10**8, 10**4, Stream(0, ''))(torch.ones(10**4))")
        print(f"{kind} for D = 100M and d = 10k, built and applied: {cost.seconds:.0f} s, {cost.megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
