"""Algorithm 8 (Arora et al. 2018): a different filter at each location of a convolution, from kp numbers and a seed.

With B an orthonormal basis of a random kp-dimensional subspace of the N filter entries, the stored numbers are
a = B^T A. A location's filter is (N / kp) B G G^T a / k, with its own Gaussian (kp x k) matrix G.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from pacbound.format.layers.windows import Windows
from pacbound.format.projectors.buckets import Buckets
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError

# Draws, filters and patches are made about this many numbers at a time.
_CHUNK = 1 << 23
# Compressed filters must outweigh the random filter under them, with few coordinates.
_FILTER_GAIN = 4


def sizes(epsilon: float, eta: float, overlap: int = 1, k_factor: float = 1.0) -> tuple[int, int]:
    """k and p. `overlap` is the text's ceil(kappa / s)^2, and `k_factor` is its Q."""
    if not (epsilon > 0 and 0 < eta < 1 and k_factor > 0):
        raise InputError("Algorithm 8 needs epsilon and Q above 0, and eta strictly between 0 and 1.")
    return math.ceil(k_factor * overlap * (math.log(eta) / epsilon) ** 2), math.ceil(-math.log(eta))


def overlap(conv: nn.Conv2d) -> int:
    """The most windows that read one pixel: ceil(kappa / s)^2 for a square kernel without dilation."""
    axes = zip(conv.kernel_size, conv.stride, conv.dilation, strict=True)
    return math.prod(math.ceil(kernel * math.gcd(stride, dilation) / stride) for kernel, stride, dilation in axes)


class CompressedConv2d(nn.Module):
    """Takes the place of `conv` on inputs of one height and width. Its filters are linear in `stored`.

    `stored` starts as the compression of conv's filter. With `as_update` it starts at zero instead, and conv's
    filter stays, frozen, under every location's. Layers with one `seed` need different `name`s to be independent.

    Every call draws the Gaussians again, in little memory. Two methods make it fast and change no output:
    `keep_draws` for training `stored`, and `fix` for evaluation.
    """

    is_compressed_filter = True

    def __init__(
        self,
        conv: nn.Conv2d,
        input_size: tuple[int, int],
        k: int,
        p: int,
        seed: int = 0,
        name: str = "",
        as_update: bool = False,
    ) -> None:
        super().__init__()
        self.filter_shape, entries = conv.weight.shape, conv.weight.numel()
        if min(k, p) < 1 or k * p >= entries:
            raise InputError(f"k = {k:,} and p = {p:,} do not compress a filter of {entries:,} entries.")
        self.k, self.p, self.seed, self.name, self.overlap = k, p, seed, name, overlap(conv)
        self.windows = Windows(conv, input_size)
        self.basis = Buckets(entries, k * p, Stream(seed, f"filter basis {name}"))
        weight = conv.weight.detach()
        self.to(weight.device, weight.dtype)
        stored = self.basis.project(self.windows.flatten(weight).flatten())
        self.stored = nn.Parameter(torch.zeros_like(stored) if as_update else stored)
        self.weight = nn.Parameter(weight.clone(), requires_grad=False) if as_update else None
        self.bias = conv.bias
        self._draws: Tensor | None
        self.coordinates: Tensor | None
        self.register_buffer("_draws", None, persistent=False)
        self.register_buffer("coordinates", None)

    def stored_scale(self) -> float:
        """The share of a subspace that `stored` gets.

        It is any layer's, without the factor N / kp and the sqrt(1 + p) by which G G^T / k lengthens a vector.
        """
        entries = math.prod(self.filter_shape)
        gain = _FILTER_GAIN * (len(self.stored) / entries) ** 0.5
        return gain / math.sqrt(entries / self.filter_shape[0] * (1 + self.p))

    def draws(self) -> Iterator[Tensor]:
        """Each location's G^T in turn, as (some locations, k, kp)."""
        stream, step = Stream(self.seed, f"filter draws {self.name}"), max(1, _CHUNK // (self.k * self.basis.dim))
        for start in range(0, self.windows.count, step):
            count = min(step, self.windows.count - start)
            yield torch.from_numpy(stream.normal(count, self.k, self.basis.dim)).to(self.stored)

    def keep_draws(self) -> "CompressedConv2d":
        """Hold all locations x k x kp draws in memory, and let `stored` change."""
        self._draws, self.coordinates = torch.cat(list(self.draws())), None
        return self

    def fix(self) -> "CompressedConv2d":
        """Hold each location's kp coordinates. From here on the layer no longer follows changes to `stored`."""
        self.coordinates = None
        with torch.no_grad():
            self.coordinates, self._draws = self._mixed(), None
        self.stored.requires_grad_(False)
        return self

    def _mixed(self) -> Tensor:
        """(N / kp) G G^T a / k for each location, as (locations, kp)."""
        if self.coordinates is not None:
            return self.coordinates
        # Autocast would copy all the draws at every step.
        with torch.autocast(self.stored.device.type, enabled=False):
            chunks = self.draws() if self._draws is None else [self._draws]
            mixed = torch.cat([((g @ self.stored)[:, None] @ g)[:, 0] for g in chunks])
        return mixed * (self.basis.size / (self.basis.dim * self.k))

    def _flat_filters(self, coordinates: Tensor, dtype: torch.dtype) -> Tensor:
        filters = self.basis(coordinates, dtype).view(len(coordinates), self.filter_shape[0], -1)
        return filters if self.weight is None else filters + self.windows.flatten(self.weight).to(dtype)

    def filters(self) -> Iterator[Tensor]:
        """Each location's filter in row-major order, as (some locations, *conv.weight.shape)."""
        outputs, inputs, *kernel = self.filter_shape
        for part in self._mixed().split(max(1, _CHUNK // self.basis.size)):
            yield self._flat_filters(part, part.dtype).view(-1, outputs, *kernel, inputs).movedim(-1, 2)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 3:
            return self.forward(x[None])[0]
        device, groups = x.device.type, self.windows.groups
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        pixels, coordinates, outputs = self.windows.pixels(x.to(dtype)), self._mixed(), []
        # Independent of the batch's size, so that an exported graph serves any. Patches are sized for 256 examples.
        step = max(1, 4 * _CHUNK // (4 * self.basis.size + 256 * groups * math.prod(self.filter_shape[1:])))
        for start in range(0, self.windows.count, step):
            part = slice(start, start + step)
            filters = self._flat_filters(coordinates[part], dtype).unflatten(1, (groups, -1))
            outputs.append((filters @ self.windows.patches(pixels, part)).flatten(1, 2))
        y = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        if self.bias is not None:
            y = y + self.bias.to(dtype)[:, None]
        return self.windows.image(y, like=x)

    def extra_repr(self) -> str:
        return f"filter={tuple(self.filter_shape)}, k={self.k}, p={self.p}, locations={self.windows.output_size}"


def compress_conv2d(
    conv: nn.Conv2d, input_size: tuple[int, int], epsilon: float, eta: float, seed: int = 0, k_factor: float = 1.0
) -> nn.Conv2d | CompressedConv2d:
    """Algorithm 8, ready to evaluate. A layer with kp >= N would not shrink, and is returned as it is."""
    k, p = sizes(epsilon, eta, overlap(conv), k_factor)
    return conv if k * p >= conv.weight.numel() else CompressedConv2d(conv, input_size, k, p, seed).fix()
