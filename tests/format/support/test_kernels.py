import copy

import pytest
import torch
from torch import nn

from pacbound.format.hub.loading import with_fast_linears
from pacbound.format.layers.pooling import with_fast_pooling
from pacbound.format.support.kernels import linear


@pytest.mark.parametrize("shape", [(2, 3, 8, 6), (2, 3, 7, 6), (3, 4, 4)])
@pytest.mark.parametrize(
    "layer", [nn.MaxPool2d(2), nn.MaxPool2d(2, ceil_mode=True), nn.MaxPool2d(2, 1), nn.MaxPool2d(2, padding=1)], ids=str
)
def test_fast_pooling_is_exactly_torchs(layer, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    x[..., 1, 2] = torch.nan
    with torch.no_grad():
        torch.testing.assert_close(with_fast_pooling(copy.deepcopy(layer))(x), layer(x), rtol=0, atol=0, equal_nan=True)


def test_a_fast_linear_layer_keeps_float32_accuracy():
    layer, x = nn.Linear(256, 256), torch.randn(128, 256, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        torch.testing.assert_close(with_fast_linears(copy.deepcopy(layer))(x), layer(x), rtol=0, atol=1e-5)
        for weight in (layer.weight.T, layer.weight[::2]):
            torch.testing.assert_close(linear(x, weight), x @ weight.T, rtol=0, atol=1e-5)
