"""Wiping a user's network: every number that training could have changed is drawn again from the seed."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import _SpectralNorm
from torch.nn.utils.parametrize import ParametrizationList
from torch.nn.utils.spectral_norm import SpectralNorm

from pacbound.format.models.initial import initialise
from pacbound.format.seeds import Stream

_POWER_ITERATIONS = 30


def reseed(module: nn.Module, seed: int) -> nn.Module:
    """In place."""
    for layer in initialise(module, seed).modules():
        if isinstance(layer, nn.modules.batchnorm._NormBase):
            layer.reset_running_stats()
    for position, (weight, left, right) in enumerate(_spectral_norms(module)):
        # Its vectors follow the weights in training, so they are found afresh for the seeded ones.
        matrix, v = weight.detach().double(), torch.from_numpy(Stream(seed, f"spectral {position}").normal(len(right)))
        for _ in range(_POWER_ITERATIONS):
            v = functional.normalize(matrix.T @ (u := functional.normalize(matrix @ v, dim=0)), dim=0)
        left.copy_(u)
        right.copy_(v)
    return module


def seeded_tensors(module: nn.Module) -> list[Tensor]:
    """All that `reseed` draws."""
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
