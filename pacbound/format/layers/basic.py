"""Layers that several models have, and that a subspace treats in their own way."""

from typing import Any

import torch
from torch import Tensor, nn


def channels_last(x: Tensor) -> Tensor:
    """Convolutions and pooling keep the layout of their input, and are about twice as fast in this one."""
    return x.clone(memory_format=torch.channels_last) if x.ndim == 4 else x


def compressed_layers(network: nn.Module) -> list[Any]:
    """Those of Algorithm 8, which hold their filters as a few `stored` numbers."""
    return [layer for layer in network.modules() if getattr(layer, "is_compressed_filter", False)]


def only_evaluating(x: Tensor) -> bool:
    return x.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_grad_enabled())
