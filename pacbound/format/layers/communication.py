"""What the layers whose parts talk through a discrete bottleneck share. All of them take the batch first.

With `levels=None` the communication is continuous. Any module can be put in the place of `bottleneck`.
"""

from torch import Tensor, nn


def channel(features: int, levels: int | None, groups: int) -> nn.Module:
    if levels is None:
        return nn.Identity()
    from pacbound.format.layers.bottleneck import DiscreteBottleneck

    return DiscreteBottleneck(features, levels, groups)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return (queries @ keys.mT * queries.shape[-1] ** -0.5).softmax(dim=-1) @ values
