"""Views of pictures and of wide rows, for which torch has the faster kernels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pacbound.format import evaluation

_SIDE = 24


def sketch(x: np.ndarray, width: int, picture: bool) -> np.ndarray:
    with evaluation.exact():
        batch = evaluation.as_input(x)
        return _sketched(_small(batch) if picture else batch, width).numpy()


def spectrum(x: np.ndarray) -> np.ndarray:
    with evaluation.exact():
        return _spectrum(evaluation.as_input(x)).numpy()


def _sketched(x: Tensor, width: int) -> Tensor:
    """Wide rows are added up into fewer columns with random signs, which keeps distances to within a tenth."""
    x = x.flatten(1)
    if x.shape[1] <= width:
        return x
    picks = torch.randint(2 * width, x.shape[1:], generator=torch.Generator().manual_seed(0))
    return x.new_zeros(len(x), width).index_add_(1, picks // 2, x * (picks % 2 * 2 - 1))


def _small(x: Tensor) -> Tensor:
    return x if max(x.shape[2:]) <= 2 * _SIDE else functional.adaptive_avg_pool2d(x, (_SIDE, _SIDE))


def _spectrum(x: Tensor) -> Tensor:
    """The strength of each frequency, which a shift leaves alone. Contrast, mirrors and turns are evened out."""
    grey = _small(x).mean(dim=1)
    strengths = torch.fft.rfft2(grey - grey.mean(dim=(1, 2), keepdim=True)).abs()
    count = min(*(side // 2 + 1 for side in grey.shape[1:]), 11)
    strengths = (strengths + strengths.flip(1).roll(1, dims=1))[:, :count, :count]
    if grey.shape[1] == grey.shape[2]:
        strengths = strengths + strengths.mT
    return functional.normalize(strengths.flatten(1).sqrt())
