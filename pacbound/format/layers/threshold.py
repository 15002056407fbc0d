"""Answering one class whenever its log-odds pass a threshold, and otherwise the best of the others."""

import math

import torch
from torch import Tensor, nn

from pacbound.format.models.network import Classifier


class AtThreshold(nn.Module):
    def __init__(self, positive: int, threshold: float) -> None:
        super().__init__()
        self.positive, self.threshold = positive, threshold

    def forward(self, logits: Tensor) -> Tensor:
        chosen = torch.arange(logits.shape[1], device=logits.device) == self.positive
        others = logits.masked_fill(chosen, -math.inf)
        odds = logits[:, self.positive] - others.logsumexp(dim=1)
        return logits.where(~chosen, (others.amax(dim=1) + odds - self.threshold)[:, None])


def thresholded(scores: Classifier, positive: int, threshold: float) -> Classifier:
    return Classifier(scores.stem, nn.Sequential(scores.body, AtThreshold(positive, threshold)))
