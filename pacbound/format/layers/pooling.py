"""A faster way to evaluate the commonest pooling on a CPU. Training and export get torch's own."""

import torch
from torch import Tensor, nn

from pacbound.format.layers.basic import only_evaluating


class _Halving(nn.MaxPool2d):
    """Torch's pooling records where each maximum was, which takes three times as long as finding it."""

    def forward(self, x: Tensor) -> Tensor:
        if not only_evaluating(x) or x.shape[-2] % 2 or x.shape[-1] % 2:
            return super().forward(x)
        rows = torch.maximum(x[..., 0::2, :], x[..., 1::2, :])
        return torch.maximum(rows[..., 0::2], rows[..., 1::2])


def with_fast_pooling(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if (
            type(layer) is nn.MaxPool2d
            and all(size in (2, (2, 2)) for size in (layer.kernel_size, layer.stride))
            and (layer.padding, layer.dilation, layer.return_indices) == (0, 1, False)
        ):
            layer.__class__ = _Halving
    return model
