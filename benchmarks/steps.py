"""A training step of LeNet-5 against a plain PyTorch step. MNIST is read from PACBOUND_DATA_DIR, or downloaded.

python benchmarks/steps.py [--device cuda]
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import measure
import torch
from torch import nn

from pacbound import preparation
from pacbound.datasets import load_task
from pacbound.format.evaluation import as_input
from pacbound.settings import Settings
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.training.runtime.isolation import isolated

BATCH = 128


def lenet5() -> nn.Module:
    features = [nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10))


def medians(*works: Callable[[], object]) -> list[float]:
    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - began

    return measure.medians(*(partial(seconds, work) for work in works))


def compare(device: str) -> float:
    """Print the ratios, and return the seconds of a plain epoch: eager float32 with Adam, on data on the device."""
    task = load_task(Settings.of(dataset="mnist", data_dir=measure.data_dir()))
    x, y = as_input(task.train.x).to(device), torch.tensor(task.train.y, device=device)
    network = lenet5().to(device)
    adam = torch.optim.Adam(network.parameters())
    # On a GPU one epoch is so brief that setting it up would be much of it.
    epochs = 1 if device == "cpu" else 4

    def plain() -> None:
        for _ in range(epochs):
            for rows in torch.randperm(len(x), device=device).split(BATCH):
                adam.zero_grad()
                nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
                adam.step()

    def ours(model: object, whole: bool = False) -> Callable[[], object]:
        settings = Settings.of(model=model, dim=1000, epochs=epochs, batch_size=BATCH, device=device)
        problem = preparation.open_experiment(task, settings, Checkpoints()).problem(settings.plan().subspace)
        if whole:
            problem.shortcuts, problem.is_worth_thinning = replace(problem.shortcuts, bfloat16=False), False

        def train() -> None:
            problem.checkpoints = Checkpoints()
            problem.train(settings.plan().training)

        return isolated(problem.device)(train)

    theirs, built_in, users, whole = medians(plain, ours("lenet5"), ours(lenet5), ours("lenet5", whole=True))
    print(
        f"A LeNet-5 step over a plain one of {1000 * theirs / epochs / -(-len(x) // BATCH):.2f} ms: "
        f"built in {built_in / theirs:.2f}, a user's {users / theirs:.2f}, "
        f"in float32 and not thinned {whole / theirs:.2f}"
    )
    return theirs / epochs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    compare(parser.parse_args().device)
