"""A faster way to evaluate a linear layer on a CPU, in the same precision. Training and export get torch's own."""

import torch
from torch import Tensor
from torch.nn import functional

from pacbound.format.layers.basic import only_evaluating

_WORTH_IT = 1 << 22


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias through oneDNN, which on some processors is twice as fast as torch's default."""
    if (
        only_evaluating(x)
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.is_available()
        and x.numel() * len(weight) >= _WORTH_IT
    ):
        dense = weight if weight.T.is_contiguous() else weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), dense, bias, "none", [], "")
    return functional.linear(x, weight, bias)
