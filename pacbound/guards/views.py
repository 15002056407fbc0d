"""Examples as short vectors, between which a copy is near its original even after the usual alterations."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pacbound.format.certificate import DatasetInfo
from pacbound.format.losses.language import vocabulary_of

WIDTH = 128

View = Callable[[np.ndarray], np.ndarray]


def views(data: DatasetInfo) -> dict[str, View]:
    """Each by what it shows. They take a batch as it is stored."""
    if (data.preparation or {}).get("text") is not None:
        return {"near-copies": lambda x: _runs(x, 4)}
    if data.kind == "documents":
        return {"near-copies": lambda x: _runs(x[:, 2:], 3 if vocabulary_of(data) > 1000 else 6)}
    if data.input_dtype == "int64":
        return {"near-copies": lambda x: _runs(x, 2)}
    picture = len(data.input_shape) == 3 and min(data.input_shape[1:]) >= 4
    if not picture and data.input_dtype == "float32" and math.prod(data.input_shape) <= 2 * WIDTH:
        return {"near-copies": lambda x: x.reshape(len(x), -1)}
    from pacbound.guards.sketches import sketch, spectrum

    turned = {"shifted, mirrored or turned copies": spectrum} if picture else {}
    return {"near-copies": partial(sketch, width=2 * WIDTH, picture=picture), **turned}


def _runs(tokens: np.ndarray, length: int) -> np.ndarray:
    """Which runs of so many tokens occur, hashed. Zeros are padding."""
    last = np.flatnonzero(tokens.any(axis=0)).max(initial=0)
    tokens = tokens[:, : min(1024, last + length)].astype(np.int64)
    runs = np.lib.stride_tricks.sliding_window_view(tokens, min(length, tokens.shape[1]), axis=1)
    places = [runs[:, :, place] for place in range(runs.shape[2])]
    hashes = sum(each * 1009**place for place, each in enumerate(places)) % 1_000_003 * 2_654_435_761 >> 13
    signs = ((hashes & 1) * 2 - 1) * np.any(places, axis=0)
    cells = (hashes >> 1) % WIDTH + WIDTH * np.arange(len(tokens))[:, None]
    counts = np.bincount(cells.ravel(), signs.ravel(), WIDTH * len(tokens)).reshape(-1, WIDTH).astype(np.float32)
    return counts / np.linalg.norm(counts, axis=1, keepdims=True).clip(min=1e-12)
