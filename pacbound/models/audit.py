"""Checks that a user's model carries no data in with it, and that it is a function of one example."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from pacbound.core import evaluation
from pacbound.errors import InputError
from pacbound.models.tracing import as_tensor, holds_numbers, trace

_NOT_STATE = (type, ModuleType, FunctionType, logging.Logger, str, bytes)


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


def _held(network: nn.Module) -> Iterator[tuple[str, Any]]:
    """Every array, opaque object and tensor other than a registered parameter that the network's attributes lead to."""
    seen: dict[int, Any] = {id(parameter): parameter for parameter in network.parameters()}
    waiting: list[tuple[str, Any]] = [("", network)]
    while waiting:
        name, value = waiting.pop()
        if id(value) in seen or isinstance(value, _NOT_STATE):
            continue
        seen[id(value)] = value
        if holds_numbers(value) or isinstance(value, torch.ScriptObject):
            yield name, value
        elif isinstance(value, Mapping):
            waiting += [
                (f"{name}.{key}".replace("._modules", "").replace("._buffers", ""), v) for key, v in value.items()
            ]
        elif isinstance(value, list | tuple | set):
            waiting += [(name, item) for item in value]
        elif hasattr(value, "__dict__"):
            waiting.append((name, vars(value)))


def refuse_kept_data(network: nn.Module, x: Tensor) -> None:
    """From scratch, only parameters are drawn again from the seed. Any other numbers must be plainly data-free."""
    used = (("a tensor that is not registered", tensor) for tensor in trace(network, x).foreign)
    for name, value in itertools.chain(_held(network), used):
        if not (holds_numbers(value) and _data_free(as_tensor(value).detach().double().squeeze())):
            raise InputError(
                f"The model holds values that the seed cannot regenerate ({name.lstrip('.')}), and they could have "
                "come from the data. Make them a parameter, compute them from a formula in forward(), "
                "or keep all of the model's weights and say where they came from with --pretrained-on."
            )


def _data_free(values: Tensor) -> bool:
    """A constant, a count 0, 1, 2, ..., a triangular mask, or the standard table of sinusoidal positions."""
    flat = values.flatten()
    if (flat == flat[:1]).all() or torch.equal(flat, torch.arange(len(flat)).double()):
        return True
    if values.ndim != 2:
        return False
    rows, columns = (torch.arange(size) for size in values.shape)
    for above in (columns > rows[:, None], columns >= rows[:, None]):
        if torch.equal(values, torch.where(above, values[0, -1], values[-1, 0])):
            return True
    angles = rows[:, None] * 1e4 ** (-2 * (columns // 2).double() / len(columns)) + columns % 2 * math.pi / 2
    return torch.allclose(values, angles.sin(), rtol=0, atol=2e-7 * len(rows) + 1e-6)


def refuse_batch_dependence(classifier: Callable[[Tensor], Tensor], x: Tensor) -> None:
    with evaluation.exact():
        together = classifier(x)
        again, reordered = classifier(x), classifier(x.flip(0)).flip(0)
        alone = torch.cat([classifier(example[None]) for example in x[:8]])
    tolerance = evaluation.NEAR_TIE * float(together.nan_to_num(0, 0, 0).abs().max())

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
