"""A classifier that ignores its input."""

import torch
from torch import Tensor, nn

from pacbound.format.models.network import Classifier


class _Always(nn.Module):
    def __init__(self, logits: Tensor) -> None:
        super().__init__()
        self.logits = nn.Buffer(logits)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits.repeat(x.shape[0], 1)


def always(answer: int, classes: int) -> Classifier:
    return Classifier(None, _Always((torch.arange(classes) == answer).float()))
