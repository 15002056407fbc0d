"""Models as ordinary networks, whose weights are trained directly: on a prior split, or by a user."""

import copy
from typing import Any

from torch import Tensor, nn

from pacbound.format.certificate import DatasetInfo
from pacbound.format.layers.basic import channels_last
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models import MODELS
from pacbound.format.models.initial import initialise
from pacbound.format.names import is_built_in
from pacbound.format.priors import user
from pacbound.format.priors.base import Seeded


def architecture(model: Any, data: DatasetInfo, seed: int = 0) -> nn.Module:
    """A built-in model or a user's, to load weights into."""
    if not is_built_in(model):
        return user.instantiate(model, data)
    options = {option: int(option == "size") for option in MODELS.kinds[model].options}
    network = MODELS[model](Header(model, seed=seed, options=options), Seeded(data)).network()
    # The stem is shared by the whole process, and weights are about to be loaded into this network.
    return network.body if network.stem is None else nn.Sequential(copy.deepcopy(network.stem).cpu(), network.body)


def split_architecture(model: Any, data: DatasetInfo, seed: int = 0) -> nn.Module:
    """A prior's weights cost no bits, so `cnn` is a larger network here, with batch normalisation."""
    network = architecture(model, data, seed)
    if model != "cnn":
        return network
    channels, height, width = data.input_shape
    narrow = 32 if channels == 1 else 64
    return initialise(
        nn.Sequential(
            nn.AdaptiveAvgPool2d((min(height, 48), min(width, 48))) if max(height, width) > 48 else nn.Identity(),
            _Centre(),
            *_unit(channels, 32, pool=False),
            *_unit(32, narrow, pool=True),
            _Skip(*_unit(narrow, narrow, pool=False)),
            *_unit(narrow, 2 * narrow, pool=True),
            _Skip(*_unit(2 * narrow, 2 * narrow, pool=False)),
            *_unit(2 * narrow, 4 * narrow, pool=True),
            _Skip(*_unit(4 * narrow, 4 * narrow, pool=False)),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(4 * narrow, len(data.classes)),
        ),
        seed,
    )


def _unit(inputs: int, outputs: int, pool: bool) -> list[nn.Module]:
    pooling = [nn.MaxPool2d(2, ceil_mode=True)] if pool else []
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *pooling, nn.BatchNorm2d(outputs), nn.ReLU()]


class _Centre(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return channels_last(4 * x - 2)


class _Skip(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
