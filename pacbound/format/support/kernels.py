"""A faster way to evaluate a linear layer on a CPU, in the same precision. Training and export get torch's own."""

import torch
from torch import Tensor
from torch.nn import functional

from pacbound.format.layers.basic import only_evaluating

_WORTH_IT, _NARROW = 1 << 22, 128


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias. oneDNN is up to twice as fast with AVX-512 or a narrow result, and otherwise slower."""
    if (
        only_evaluating(x)
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.is_available()
        and x.numel() * len(weight) >= _WORTH_IT
        and (min(x.shape[:-1].numel(), len(weight)) < _NARROW or torch.backends.cpu.get_cpu_capability() == "AVX512")
    ):
        dense = weight if weight.T.is_contiguous() else weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), dense, bias, "none", [], "")
    return functional.linear(x, weight, bias)
