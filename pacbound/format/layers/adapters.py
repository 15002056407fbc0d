"""Low-rank adapters (Hu et al. 2022). The seed fixes each one's first factor, and only the second is trained."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.seeds import Stream

RANK = 8


def with_adapters(network: nn.Module, seed: int, gain: float, spared: nn.Module | None = None) -> nn.Module:
    """In place, on each linear layer and plain convolution. Everything else is frozen."""
    for place, layer in enumerate(list(network.requires_grad_(False).modules())):
        # GPT-2's linear layers keep their weights transposed, under the name Conv1D.
        turned, plain = type(layer).__name__ == "Conv1D", isinstance(layer, nn.Conv2d) and layer.groups == 1
        if layer is not spared and (turned or plain or isinstance(layer, nn.Linear)):
            weight: Any = layer.weight
            outputs, *inputs = weight.T.shape if turned else weight.shape
            down = Stream(seed, f"adapter {place}").normal(RANK, *inputs) / math.sqrt(math.prod(inputs))
            layer.down, layer.up = nn.Buffer(torch.from_numpy(down).float()), nn.Parameter(torch.zeros(outputs, RANK))
            # A move is in proportion to the weights that it is added to.
            layer.subspace_gain = gain * float(weight.double().square().mean() * math.prod(inputs)) ** 0.5
            layer.register_forward_hook(_adapted)
    return network


def _adapted(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    if layer.down.ndim == 4:
        return output + functional.conv2d(layer._conv_forward(inputs[0], layer.down, None), layer.up[:, :, None, None])
    return output + inputs[0] @ layer.down.T @ layer.up.T
