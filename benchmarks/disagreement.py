"""An ordinary CNN, trained on all of MNIST, certified with the test images as unlabelled examples.

    python benchmarks/disagreement.py [--device cuda]

The recipe is fixed: the network below, shifts of up to two pixels, and 12 epochs of AdamW under a one-cycle schedule.
The test labels are read only at the end, to print the network's error beside its bound.
"""

import argparse

import measure
import torch
from torch import nn

import pacbound
from pacbound.datasets import load_task
from pacbound.priors.fitting import augment
from pacbound.settings import DataOptions

EPOCHS, BATCH = 12, 128


def block(inputs: int, outputs: int, *pooling: nn.Module) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *pooling, nn.BatchNorm2d(outputs), nn.ReLU()]


def trained(x: torch.Tensor, y: torch.Tensor) -> nn.Module:
    torch.manual_seed(0)
    layers = [
        *block(1, 32, nn.MaxPool2d(2)),
        *block(32, 48),
        *block(48, 64, nn.MaxPool2d(2)),
        *block(64, 96, nn.MaxPool2d(2)),
    ]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(96 * 9, 10))
    network.to(x.device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=EPOCHS * -(-len(x) // BATCH))
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            logits = network(augment(x[rows] / 255, mirror=False))
            nn.functional.cross_entropy(logits, y[rows], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    return network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    device, data = parser.parse_args().device, {"dataset": "mnist", "data_dir": measure.data_dir()}
    task = load_task(DataOptions.of(**data))
    network = trained(*(torch.tensor(each, device=device) for each in (task.train.x, task.train.y)))
    certified = pacbound.certify(network, unlabelled=task.test.x, device=device, **data)
    assert pacbound.verify(certified, model=network, unlabelled=task.test.x, device=device, **data)
    error = (certified.predict(task.test.x).classes != task.test.y.astype(str)).mean()
    print(f"{certified}\nThe surrogate errs on {certified.train_errors} of {certified.n:,}. {certified.disagreement}")
    print(f"The network errs on {error:.2%} of the test images. Certifying took {certified.seconds:.0f} s.")


if __name__ == "__main__":
    main()
