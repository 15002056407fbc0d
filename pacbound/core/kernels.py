"""A float32 matrix product through oneDNN, which on some processors is twice as fast as torch's default."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WORTH_IT = 1 << 22


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, in the same precision either way."""
    if (
        torch.compiler.is_compiling()
        or torch.is_grad_enabled()
        or torch.is_autocast_enabled("cpu")
        or not (x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available())
        or x.numel() * len(weight) < _WORTH_IT
    ):
        return functional.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight.contiguous(), bias, "none", [], "")


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def with_fast_linears(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _Linear
    return model
