"""Faster ways to evaluate two common layers on a CPU, in the same precision. Training and export get torch's own."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WORTH_IT = 1 << 22


def _only_evaluating(x: Tensor) -> bool:
    return x.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_grad_enabled())


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias through oneDNN, which on some processors is twice as fast as torch's default."""
    if (
        _only_evaluating(x)
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.is_available()
        and x.numel() * len(weight) >= _WORTH_IT
    ):
        dense = weight if weight.T.is_contiguous() else weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), dense, bias, "none", [], "")
    return functional.linear(x, weight, bias)


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class _Halving(nn.MaxPool2d):
    """Torch's pooling records where each maximum was, which takes three times as long as finding it."""

    def forward(self, x: Tensor) -> Tensor:
        if not _only_evaluating(x) or x.shape[-2] % 2 or x.shape[-1] % 2:
            return super().forward(x)
        rows = torch.maximum(x[..., 0::2, :], x[..., 1::2, :])
        return torch.maximum(rows[..., 0::2], rows[..., 1::2])


def with_fast_linears(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _Linear
    return model


def with_fast_pooling(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if (
            type(layer) is nn.MaxPool2d
            and all(size in (2, (2, 2)) for size in (layer.kernel_size, layer.stride))
            and (layer.padding, layer.dilation, layer.return_indices) == (0, 1, False)
        ):
            layer.__class__ = _Halving
    return model
