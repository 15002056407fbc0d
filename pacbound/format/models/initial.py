"""Initial weights for any module, from a seed. The values that the module arrived with play no part."""

import re
from abc import abstractmethod

import torch
from torch import Tensor, nn

from pacbound.format.models.base import Model
from pacbound.format.models.network import Network, fan_in
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


class Layered(Model):
    """A model whose weights all start from the seed, and are all trained."""

    def network(self) -> Network:
        return Network(initialise(self.layers(), self.header.seed))

    @abstractmethod
    def layers(self) -> nn.Module: ...


def initialise(module: nn.Module, seed: int) -> nn.Module:
    """Overwrite every parameter, frozen or not, and make it trainable."""
    for position, (name, parameter) in enumerate(module.named_parameters()):
        if not parameter.is_floating_point():
            raise InputError(f"The parameter {name} holds {parameter.dtype}, which the seed cannot regenerate.")
        path, _, leaf = name.rpartition(".")
        values = _draw(module.get_submodule(path), leaf, parameter, Stream(seed, f"parameter {position}"))
        parameter.requires_grad_(False).copy_(values).requires_grad_(True)
    return module


def _draw(owner: nn.Module, name: str, parameter: Tensor, stream: Stream) -> Tensor:
    if isinstance(owner, nn.PReLU):
        return torch.tensor(0.25)
    if "bias" in name:
        return torch.tensor(0.0)
    if parameter.ndim < 2 or isinstance(owner, nn.LayerNorm | nn.RMSNorm):
        return torch.tensor(1.0 if re.search("weight|gain|gamma|scale|lambda|temp", name) else 0.0)
    if isinstance(owner, nn.Embedding | nn.EmbeddingBag):
        deviation = 1.0
    else:
        deviation = ((2 if isinstance(owner, _CONVOLUTIONS) else 1) / max(1, fan_in(parameter))) ** 0.5
    return torch.from_numpy(stream.normal(*parameter.shape) * deviation)
