"""Examples as short vectors, between which a copy is near its original even after the usual alterations."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pacbound.format.certificate import DatasetInfo
from pacbound.format.losses.language import vocabulary_of

WIDTH = 128
_SIDE = 24

View = Callable[[Tensor], Tensor]


def views(data: DatasetInfo) -> dict[str, View]:
    """Each by what it shows. They take a batch as a model gets it."""
    if (data.preparation or {}).get("text") is not None:
        return {"near-copies": lambda x: _runs((x * 255).round().long(), 4)}
    if data.kind == "documents":
        return {"near-copies": lambda x: _runs(x[:, 2:], 3 if vocabulary_of(data) > 1000 else 6)}
    if data.input_dtype == "int64":
        return {"near-copies": lambda x: _runs(x, 2)}
    if len(data.input_shape) == 3 and min(data.input_shape[1:]) >= 4:
        return {"near-copies": lambda x: _sketched(_small(x)), "shifted, mirrored or turned copies": _spectrum}
    return {"near-copies": _sketched}


def _sketched(x: Tensor) -> Tensor:
    """Wide rows are added up into fewer columns with random signs, which keeps distances to within a tenth."""
    x = x.flatten(1)
    if x.shape[1] <= 2 * WIDTH:
        return x
    picks = torch.randint(4 * WIDTH, x.shape[1:], generator=torch.Generator().manual_seed(0))
    return x.new_zeros(len(x), 2 * WIDTH).index_add_(1, picks // 2, x * (picks % 2 * 2 - 1))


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


def _runs(tokens: Tensor, length: int) -> Tensor:
    """Which runs of so many tokens occur, hashed. Zeros are padding."""
    runs = tokens[:, :1024].unfold(1, min(length, tokens.shape[1]), 1)
    hashes = (runs * 1009 ** torch.arange(runs.shape[2])).sum(dim=2) % 1_000_003 * 2_654_435_761 >> 13
    signs = (hashes % 2 * 2 - 1.0) * runs.any(dim=2)
    return functional.normalize(signs.new_zeros(len(tokens), WIDTH).scatter_add_(1, hashes // 2 % WIDTH, signs))
