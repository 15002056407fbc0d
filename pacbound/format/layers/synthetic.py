"""Pictures made from a fixed seed. A stem takes its constants from these, so they owe nothing to any dataset."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from pacbound.format.seeds import Stream


def synthetic_images(count: int, channels: int, side: int) -> Tensor:
    """Overlapping blobs of random shade under a faint texture, with values between 0 and 1."""
    stream = Stream(0, "synthetic images")
    frequencies = np.arange(min(side, 24))
    cosines = np.cos(np.pi * np.outer(np.arange(side) + 0.5, frequencies) / side)

    def field(scale: float, decay: float) -> np.ndarray:
        spectrum = (1 + (frequencies[:, None] ** 2 + frequencies**2) / scale**2) ** -decay
        coefficients = (stream.uniform(count, *spectrum.shape) - 0.5) * spectrum
        values = (cosines @ coefficients @ cosines.T)[:, None].astype(np.float32)
        return values / values.std(axis=(2, 3), keepdims=True)

    def shade() -> np.ndarray:
        return (0.7 * stream.uniform(count, 1, 1, 1) + 0.3 * stream.uniform(count, channels, 1, 1)).astype(np.float32)

    images = shade()
    for scale, threshold in ((3, 0.0), (5, 0.5), (8, 1.0)):
        images = images + expit(12 * (field(scale, 2) - threshold)) * (shade() - images)
    roughness = (stream.uniform(count, 1, 1, 1) ** 2).astype(np.float32)
    return torch.from_numpy((images + 0.1 * roughness * field(4, 0.5)).clip(0, 1))
