"""Three small networks of a user's own, from the shaped start and from the random one.

python benchmarks/networks.py [--dataset fashion-mnist] [--train-size 10000] [--effort quick]
"""

import argparse
import logging

import measure
import torch
from torch import Tensor, nn

import pacbound
from pacbound.reporting.percentages import percent_up


class ViT(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.patches, self.positions = nn.Conv2d(1, 48, 7, stride=7), nn.Parameter(torch.zeros(1, 16, 48))
        layer = nn.TransformerEncoderLayer(48, 4, 96, dropout=0, batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(layer, 2, nn.LayerNorm(48), enable_nested_tensor=False)
        self.head = nn.Linear(48, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(self.patches(x).flatten(2).mT + self.positions).mean(dim=1))


def _convolution(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)]


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_convolution(inputs, outputs, 2), nn.ReLU(), *_convolution(outputs, outputs, 1))
        self.skip = nn.Conv2d(inputs, outputs, 1, stride=2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.skip(x)).relu()


def resnet(num_classes: int) -> nn.Module:
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, num_classes)
    return nn.Sequential(*_convolution(1, 16, 2), nn.ReLU(), _Block(16, 24), _Block(24, 48), *head)


class LSTM(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.rows, self.head = nn.LSTM(28, 64, batch_first=True), nn.Linear(64, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rows(x[:, 0])[0][:, -1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dataset", default="fashion-mnist", choices=["mnist", "fashion-mnist"])
    parser.add_argument("--train-size", default=10_000)
    parser.add_argument("--effort", default="quick")
    options = vars(parser.parse_args()) | {"data_dir": measure.data_dir()}
    logging.disable(logging.WARNING)
    print(f"{measure.machine()}\n| network | random start | shaped start |\n|---|---|---|")
    for model in (ViT, resnet, LSTM):
        runs = (pacbound.compute(model, start=start, **options) for start in ("random", "shaped"))
        cells = " | ".join(f"{percent_up(run.bound)} in {run.seconds:.0f} s" for run in runs)
        print(f"| {model.__name__} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
