"""What each kind of projector provides. P is never formed."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Network
from pacbound.format.priors.base import Prior
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError


class Projector(nn.Module):
    """Calling it applies P to a vector of `dim` coordinates and gives `size` weights."""

    # Whether the subspace tapers the coordinates and scales each layer's weights.
    scaled = True

    def __init__(self, size: int, dim: int, stream: Stream) -> None:
        super().__init__()
        check_dim("the model", dim, size, f"it has {size:,} weights to train")
        self.size, self.dim = size, dim
        # How much longer a step in the coordinates must be than in the weights.
        self.gain = math.sqrt(size / dim)

    @classmethod
    def adapt(cls, network: Network, header: Header, prior: Prior) -> Network:
        """A projector may replace layers of the network."""
        return network

    @classmethod
    def of(cls, body: nn.Module, dim: int, stream: Stream, prior: Prior) -> "Projector":
        return cls(trained_size(body), dim, stream)

    @classmethod
    def dimensions(cls, body: nn.Module) -> range:
        """Those that are worth trying."""
        return range(1, trained_size(body) + 1)


def trained_size(body: nn.Module) -> int:
    if not (size := sum(parameter.numel() for parameter in body.parameters() if parameter.requires_grad)):
        raise InputError("The model has no parameters to train.")
    return size


def taper(count: int) -> np.ndarray:
    """Rising scales for coordinates. Rounding does the fine ones last, to cancel what the coarse ones left over."""
    return (np.arange(1, count + 1) / count) ** 0.3


def as_float32(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def check_dim(name: str, dim: int, largest: int, reason: str) -> None:
    if dim > largest:
        raise InputError(f"--dim {dim:,} is too large for {name} here: {reason}. The largest useful d is {largest:,}.")


def padded(z: Tensor, rows: int, columns: int) -> Tensor:
    padding = rows * columns - z.shape[-1]
    return (functional.pad(z, (0, padding)) if padding else z).unflatten(-1, (rows, columns))
