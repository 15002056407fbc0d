"""Initial weights for any module, from a seed. The values that the module arrived with play no part."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import _SpectralNorm
from torch.nn.utils.parametrize import ParametrizationList
from torch.nn.utils.spectral_norm import SpectralNorm

from pacbound.format.models.network import fan_in
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_POWER_ITERATIONS = 30


def initialise(module: nn.Module, seed: int) -> nn.Module:
    """Overwrite every parameter, frozen or not, and make it trainable."""
    for position, (name, parameter) in enumerate(module.named_parameters()):
        if not parameter.is_floating_point():
            raise InputError(f"The parameter {name} holds {parameter.dtype}, which the seed cannot regenerate.")
        path, _, leaf = name.rpartition(".")
        values = _draw(module.get_submodule(path), leaf, parameter, Stream(seed, f"parameter {position}"))
        parameter.requires_grad_(False).copy_(values).requires_grad_(True)
    for position, (weight, left, right) in enumerate(_spectral_norms(module)):
        # Its vectors follow the weights in training, so they are found afresh for the seeded ones.
        matrix, v = weight.detach().double(), torch.from_numpy(Stream(seed, f"spectral {position}").normal(len(right)))
        for _ in range(_POWER_ITERATIONS):
            v = functional.normalize(matrix.T @ (u := functional.normalize(matrix @ v, dim=0)), dim=0)
        left.copy_(u)
        right.copy_(v)
    return module


def seeded_tensors(module: nn.Module) -> list[Tensor]:
    """All that `initialise` overwrites."""
    return [*module.parameters(), *(vector for _, *vectors in _spectral_norms(module) for vector in vectors)]


def _spectral_norms(module: nn.Module) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each normalised weight as a matrix, with its two singular vectors, in torch's newer form and its older."""
    layer: Any
    for layer in module.modules():
        for norm in layer if isinstance(layer, ParametrizationList) else ():
            if isinstance(norm, _SpectralNorm) and hasattr(norm, "_u") and hasattr(layer, "original"):
                yield norm._reshape_weight_to_matrix(layer.original), norm._u, norm._v
        for hook in layer._forward_pre_hooks.values():
            if isinstance(hook, SpectralNorm):
                weight, left, right = (getattr(layer, f"{hook.name}_{part}") for part in ("orig", "u", "v"))
                yield hook.reshape_weight_to_matrix(weight), left, right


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
