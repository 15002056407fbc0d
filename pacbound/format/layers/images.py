"""Fixed operations on images. Each looks at one image alone, and has no trained numbers."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# By the `mirror` option: the share of the mirror image.
MIRRORS = (0.0, 0.3, 0.5)
OPTION_VALUES = {"mirror": len(MIRRORS), "upright": 2}


def wavelets(angles: int) -> Tensor:
    """5 x 5 Morlet filters with zero mean: the real parts at each angle, then the imaginary parts."""
    y, x = np.mgrid[-2:3, -2:3]
    angle = np.arange(angles)[:, None, None] * math.pi / angles
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    window = np.exp(-(along**2 + (0.6 * across) ** 2) / (2 * 0.8**2))
    window /= window.sum(axis=(1, 2), keepdims=True)
    wave = window * np.exp(0.75j * math.pi * along)
    wave -= window * wave.sum(axis=(1, 2), keepdims=True)
    return torch.from_numpy(np.concatenate([wave.real, wave.imag])[:, None]).float()


def resampler(before: int, after: int, width: float) -> Tensor:
    """An (after x before) matrix of Gaussian windows, `width` cells of the coarser grid wide."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    weights = np.exp(-0.5 * ((np.arange(before) - centres) / (width * max(1, before / after))) ** 2)
    weights[weights < 1e-9] = 0  # denormal products would slow every later multiplication
    return torch.from_numpy(weights / weights.sum(axis=1, keepdims=True)).float()


def compress(x: Tensor, power: float, knee: float) -> Tensor:
    """A signed power, made linear below `knee` so that rounding errors near zero are not magnified."""
    lifted = x.abs() + knee
    # Torch's general power takes four times as long as a logarithm and an exponential.
    return x.sign() * ((lifted.sqrt() if power == 0.5 else (power * lifted.log()).exp()) - knee**power)


class Tones(nn.Module):
    """Lifts the dark tones, and turns the channels into a brightness followed by differences of colour."""

    def forward(self, x: Tensor) -> Tensor:
        x = compress(x, 0.6, 0.01)
        if x.shape[1] == 1:
            return x
        brightness = x.mean(dim=1, keepdim=True)
        if x.shape[1] == 3:
            red, green, blue = x.split(1, dim=1)
            return torch.cat([brightness, red - blue, (red + blue) / 2 - green], dim=1)
        return torch.cat([brightness, x[:, :-1] - brightness], dim=1)


class Upright(nn.Module):
    """Centres, unslants and rescales a bright figure on a dark ground, by its own moments."""

    SPREAD = 0.44

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=x.device) for n in x.shape[2:])
        mass = x.mean(dim=1).clamp(min=0) + 1e-6
        mass = mass / mass.sum(dim=(1, 2), keepdim=True)
        by_column, by_row = mass.sum(dim=1), mass.sum(dim=2)
        mid_x, mid_y = by_column @ columns, by_row @ rows
        variance_y = (by_row @ rows**2 - mid_y**2).clamp(min=1e-3)
        slant = (mass @ columns @ rows - mid_x * mid_y) / variance_y
        variance_x = (by_column @ columns**2 - mid_x**2 - slant**2 * variance_y).clamp(min=1e-3)
        # The width is corrected only half way, so that a thin figure stays thinner than a round one.
        height, width = variance_y.sqrt() / self.SPREAD, (variance_x * variance_y) ** 0.25 / self.SPREAD
        source_y = (height[:, None] * rows)[:, :, None].expand(-1, -1, len(columns))
        source_x = width[:, None, None] * columns + slant[:, None, None] * source_y
        grid = torch.stack([source_x + mid_x[:, None, None], source_y + mid_y[:, None, None]], dim=-1)
        return functional.grid_sample(x, grid, align_corners=False)
