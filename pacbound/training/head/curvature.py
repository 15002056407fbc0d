"""The Gauss-Newton matrix of a linear head, as the metric in which its coordinates are rounded."""

import torch
from torch import Tensor

from pacbound.training import beam
from pacbound.training.runtime.optimizers import FULL_CURVATURE

_EXAMPLES = 6000


def draw_examples(traces: Tensor) -> tuple[Tensor, Tensor]:
    """A sample in proportion to each example's share of the curvature, and the trace that each then stands for."""
    chances = (traces * _EXAMPLES / traces.sum().clamp(min=1e-30)).clamp(max=1)
    drawn = torch.rand(len(traces), generator=torch.Generator().manual_seed(0)).to(traces.device) < chances
    return drawn, traces[drawn] / chances[drawn] / len(traces)


def head_metric(x: Tensor, logits: Tensor, shares: Tensor, basis: Tensor, dim: int, decay: float) -> beam.Metric:
    """`x` is (examples, columns), `basis` is (classes, rows), and coordinate i is at column i // rows, row i % rows."""
    rows, places = basis.shape[1], torch.arange(dim, device=x.device)
    if dim <= FULL_CURVATURE:
        whole = _gauss_newton(x, logits.double().softmax(dim=1), shares, basis.double())
        return [(places[None], beam.factorise(whole[:dim, :dim], decay))]
    # Taking the classes alike gives I x B, so each row is rounded by itself in the one small metric B.
    factor = beam.factorise(x.T @ (x * shares[:, None]) / rows, decay)
    length, longer = divmod(dim, rows)
    groups = ((places[:longer], length + 1), (places[longer:rows], length))
    return [(firsts[:, None] + rows * places[:size], factor[:size, :size]) for firsts, size in groups if len(firsts)]


def _gauss_newton(x: Tensor, p: Tensor, shares: Tensor, basis: Tensor) -> Tensor:
    """The sum over the examples of x x^T times the covariance of the basis's rows under p."""
    columns, rows = x.shape[1], basis.shape[1]
    means, scales = p @ basis, shares / (1 - p.square().sum(dim=1)).clamp(min=1e-12)
    matrix = x.new_empty(columns, rows, columns, rows)
    for i in range(rows):
        lower = slice(i + 1)
        covariances = (p * basis[:, i]) @ basis[:, lower] - means[:, i, None] * means[:, lower]
        weighted = (covariances * scales[:, None]).float()[:, :, None] * x[:, None]
        blocks = (x.T @ weighted.flatten(1)).view(columns, i + 1, columns)
        matrix[:, i, :, lower], matrix[:, lower, :, i] = blocks.transpose(1, 2), blocks
    return matrix.view(columns * rows, -1)
