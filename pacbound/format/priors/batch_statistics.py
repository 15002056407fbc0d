"""A user's model must be a function of one example: it may have no statistics of a batch, and no randomness."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from pacbound.format import evaluation
from pacbound.format.support.errors import InputError


def replace_batch_norm(network: nn.Module) -> int:
    """Put group normalisation in place of every layer with batch or running statistics, and count them."""
    replacements: dict[nn.Module, nn.Module] = {}
    for parent in list(network.modules()):
        for name, child in parent._modules.items():
            if isinstance(child, _NormBase) and (child.track_running_stats or "Instance" not in type(child).__name__):
                parent._modules[name] = replacements.setdefault(child, _group_norm(child))
    return len(replacements)


def _group_norm(layer: _NormBase) -> nn.Module:
    channels = layer.num_features
    # Without spatial axes, small groups would normalise most of the signal away.
    most = 1 if isinstance(layer, nn.BatchNorm1d) else min(32, max(1, channels // 4))
    groups = max(count for count in range(1, most + 1) if channels % count == 0)
    # Some libraries fuse an activation into the layer, as its children.
    return nn.Sequential(nn.GroupNorm(groups, channels, affine=layer.affine), *layer.children())


def refuse_batch_dependence(classifier: Callable[[Tensor], Tensor], x: Tensor) -> None:
    with evaluation.exact():
        together = classifier(x)
        again, reordered = classifier(x), classifier(x.flip(0)).flip(0)
        alone = torch.cat([classifier(example[None]) for example in x[:8]])
    tolerance = evaluation.NEAR_TIE * float(evaluation.unmasked(together).nan_to_num(0, 0, 0).abs().max())

    def differs(a: Tensor, b: Tensor) -> bool:
        return a.shape != b.shape or not torch.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True)

    if differs(together, again):
        raise InputError(
            "The model's output changes between calls, so it is not one classifier. "
            "Look for randomness, such as dropout that ignores self.training, or for state kept between calls."
        )
    if differs(together, reordered) or differs(together[:8], alone):
        raise InputError(
            "The model's output for an example depends on the rest of its batch, so its errors are not independent. "
            "Look for statistics over axis 0, or for a recurrent or attention layer without batch_first=True."
        )
