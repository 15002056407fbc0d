"""A fixed wavelet stem for images of any size. Its constants come from formulas and synthetic pictures."""

import functools
import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format import evaluation
from pacbound.format.layers import images
from pacbound.format.layers.head import Head
from pacbound.format.layers.synthetic import synthetic_images
from pacbound.format.models.base import Model
from pacbound.format.models.network import Network
from pacbound.format.seeds import Stream
from pacbound.format.support import kernels

# By the `size` option: the largest working side, the pooling grid, the synthetic pictures, the features kept.
SIZES = ((16, 5, 512, 160), (32, 6, 2048, 640))
_MAX_COLOURS = 8


class WaveletMaps(nn.Module):
    """Groups of pooled maps: intensities, rectified wavelet responses, their moduli, and the moduli's own moduli."""

    def __init__(self, side: int, grid: int, second_order: bool) -> None:
        super().__init__()
        self.side, self.grid, self.second_order = side, grid, second_order
        self.tones = images.Tones()
        self.first, self.second = nn.Buffer(images.wavelets(6)), nn.Buffer(images.wavelets(4))
        self.halve = nn.Buffer(images.resampler(side, side // 2, 0.4))
        fine, coarse = images.resampler(side, grid, 0.55), images.resampler(side // 2, grid, 0.55)
        self.pool_fine, self.pool_coarse = nn.Buffer(torch.kron(fine, fine)), nn.Buffer(torch.kron(coarse, coarse))

    def groups(self, x: Tensor) -> list[tuple[float, Tensor]]:
        """Each group's weight, and its maps as (examples, channels, cells)."""
        x = self.tones(x)[:, :_MAX_COLOURS]
        grey, colour = x[:, :1], x[:, 1:]
        even, odd = _filter(grey, self.first)
        coarse_even, coarse_odd = _filter(self.halve @ grey @ self.halve.T, self.first)
        modulus = _modulus(even, odd)
        groups = [
            (1.0, self._pool(grey)),
            (0.8, self._both_signs(even)),
            (0.7, self._both_signs(odd)),
            (0.7, self._pool(modulus)),
            (0.85, self._pool(modulus / (modulus.mean(dim=1, keepdim=True) + 0.01))),
            (0.5, self._both_signs(coarse_even)),
            (0.7, self._pool(_modulus(coarse_even, coarse_odd))),
        ]
        if self.second_order:
            groups.append((1.0, self._pool(_modulus(*_filter(_shrink(modulus), self.second)))))
        if colour.shape[1]:
            groups += [
                (0.7, self._both_signs(colour)),
                (0.6, self._pool(_modulus(*_filter(_shrink(colour), self.second)))),
            ]
        return groups

    def forward(self, x: Tensor) -> Tensor:
        return images.compress(torch.cat([maps for _, maps in self.groups(x)], dim=1), 0.5, 1e-4)

    def _pool(self, maps: Tensor) -> Tensor:
        return kernels.linear(maps.flatten(2), self.pool_fine if maps.shape[-1] == self.side else self.pool_coarse)

    def _both_signs(self, maps: Tensor) -> Tensor:
        return torch.cat([self._pool(maps.clamp(min=0)), -self._pool(maps.clamp(max=0))], dim=1)


def _filter(x: Tensor, bank: Tensor) -> tuple[Tensor, Tensor]:
    """The real and the imaginary responses of every channel to every filter."""
    padded = functional.pad(x, (2, 2, 2, 2), mode="replicate").flatten(0, 1)[:, None]
    real, imaginary = functional.conv2d(padded, bank).unflatten(0, (-1, x.shape[1])).chunk(2, dim=2)
    return real.flatten(1, 2), imaginary.flatten(1, 2)


def _modulus(real: Tensor, imaginary: Tensor) -> Tensor:
    return (real * real).addcmul_(imaginary, imaginary).sqrt_()


def _shrink(maps: Tensor) -> Tensor:
    rows = maps[..., 0::2, :] + maps[..., 1::2, :]
    return (rows[..., 0::2] + rows[..., 1::2]) / 4


class _Stem(nn.Module):
    """Wavelet maps, centred and turned onto the directions in which synthetic pictures vary most, in that order."""

    def __init__(self, shape: tuple[int, ...], size: int, mirror: int, upright: int) -> None:
        super().__init__()
        channels, height, width = shape
        side = min(SIZES[size][0], max(16, 2 * math.ceil(max(height, width) / 2)))
        self.resize = (height, width) != (side, side)
        self.rows, self.columns = (nn.Buffer(images.resampler(n, side, 0.45)) for n in (height, width))
        self.upright = images.Upright() if upright else nn.Identity()
        self.maps = WaveletMaps(side, SIZES[size][1], second_order=size > 0)
        centre, directions = _calibration(min(channels, _MAX_COLOURS), side, size, mirror)
        self.centre, self.directions = nn.Buffer(centre), nn.Buffer(directions)

    def forward(self, x: Tensor) -> Tensor:
        x = self.rows @ x @ self.columns.T if self.resize else x
        return kernels.linear(self.maps(self.upright(x)).flatten(1) - self.centre, self.directions)


shared_stem = functools.lru_cache(maxsize=12)(_Stem)


class Scattering(Model):
    option_values: ClassVar = {"size": len(SIZES)} | images.OPTION_VALUES

    def network(self) -> Network:
        size, mirror, upright = (self.header.options[name] for name in self.option_values)
        return Network(Head(SIZES[size][3], self.classes, ordered=True), shared_stem(self.shape, size, mirror, upright))


@functools.lru_cache(maxsize=2)
def _synthetic_maps(channels: int, side: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The maps of the synthetic pictures, a gain for each channel, and where each feature goes in a mirror."""
    _, grid, count, _ = SIZES[size]
    network, pictures = WaveletMaps(side, grid, second_order=size > 0), synthetic_images(count, channels, side)
    maps = torch.from_numpy(evaluation.run(network, pictures, torch.device("cpu"), "Preparing wavelets")).double()
    layout = [(weight, group.shape[1]) for weight, group in network.groups(pictures[:1])]
    variances = maps.var(dim=0).split([width for _, width in layout])
    gains = [
        (weight / (variance.mean() * width**0.5).sqrt()).expand(width)
        for (weight, width), variance in zip(layout, variances, strict=True)
    ]
    # A mirror permutes the channels and flips each map. The permutation is read off a few pictures.
    cells = torch.arange(grid * grid).view(grid, grid).flip(1).flatten()
    mirrored = network(pictures[:8].flip(3)).double()[:, :, cells]
    partners = torch.cdist(mirrored.transpose(0, 1).flatten(1), maps[:8].transpose(0, 1).flatten(1)).argmin(dim=1)
    places = (partners[:, None] * grid**2 + cells).flatten()
    return maps.flatten(1), torch.cat(gains).repeat_interleave(grid * grid), places


@functools.lru_cache(maxsize=6)
def _calibration(channels: int, side: int, size: int, mirror: int) -> tuple[Tensor, Tensor]:
    """Subspace iteration from a seeded start. Unlike eigenvectors, its result is stable under rounding."""
    with evaluation.exact():
        maps, gains, partners = _synthetic_maps(channels, side, size)
        centre = maps.mean(dim=0)
        features = (maps - centre) * gains
        features = features.lerp(features[:, partners], images.MIRRORS[mirror])
        gram = features @ features.T
        start = torch.from_numpy(Stream(0, "scattering").normal(SIZES[size][3], len(features)).T)
        directions = features.T @ _orthonormal(gram @ _orthonormal(gram @ start))
        directions = _orthonormal(directions)
        directions = directions.lerp(directions[partners], images.MIRRORS[mirror]) * gains[:, None]
        return centre.float(), (directions.T / (gram.trace() / len(gram)).sqrt()).float().contiguous()


def _orthonormal(matrix: Tensor) -> Tensor:
    q, r = torch.linalg.qr(matrix)
    return q * r.diagonal().sign()
