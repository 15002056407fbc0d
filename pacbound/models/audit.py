"""Checks that a user's model carries no data in with it, and that it is a function of one example."""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from pacbound.core import evaluation
from pacbound.errors import InputError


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


class _Trace(TorchFunctionMode):
    """Records what a forward pass does between torch's own layers, and the tensors that come from elsewhere."""

    def __init__(self, known: list[Tensor]) -> None:
        super().__init__()
        self.steps: list[str] = []
        self.foreign: list[Tensor] = []
        self.depth = 0
        self._known = {id(tensor): tensor for tensor in known}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = tree_leaves((args, kwargs or {}))
        self.foreign += [value for value in given if isinstance(value, Tensor) and id(value) not in self._known]
        if not self.depth:
            self.steps.append(f"{func.__name__}{[value for value in given if isinstance(value, int | float)][:8]}")
        result = func(*args, **(kwargs or {}))
        self._known |= {id(value): value for value in tree_leaves((given, result)) if isinstance(value, Tensor)}
        return result


def _trace(network: nn.Module, x: Tensor) -> _Trace:
    trace = _Trace([x, *network.parameters()])

    def enter(layer: nn.Module, inputs: Any) -> None:
        if not trace.depth:
            constants = [getattr(layer, name, None) for name in _SETTINGS]
            trace.steps.append(f"{type(layer).__name__}{[c for c in constants if isinstance(c, int | float | tuple)]}")
        trace.depth += 1

    def leave(*_: Any) -> None:
        trace.depth -= 1

    layers = [
        m for m in network.modules() if type(m).__module__.startswith("torch.") and not isinstance(m, nn.Sequential)
    ]
    hooks = [hook for m in layers for hook in (m.register_forward_pre_hook(enter), m.register_forward_hook(leave))]
    try:
        with torch.no_grad(), trace:
            network(x)
    finally:
        for hook in hooks:
            hook.remove()
    return trace


_SETTINGS = ("kernel_size", "stride", "padding", "dilation", "groups", "num_groups", "output_size", "num_heads", "dim")


def fingerprint(network: nn.Module, x: Tensor) -> str:
    """Of the parameters' shapes and the operations of a forward pass. Comments, names and weights play no part."""
    shapes = [tuple(parameter.shape) for parameter in network.parameters()]
    return hashlib.sha256(repr((shapes, _trace(network, x).steps)).encode()).hexdigest()


def refuse_kept_data(network: nn.Module, x: Tensor) -> None:
    """From scratch, only parameters are drawn again from the seed. Any other tensor must be plainly data-free."""
    kept = [*network.named_buffers(), *(("a tensor that is not registered", t) for t in _trace(network, x).foreign)]
    for name, tensor in kept:
        if not _data_free(tensor.detach().double().squeeze()):
            raise InputError(
                f"The model holds values that the seed cannot regenerate ({name}, of shape {tuple(tensor.shape)}), and "
                "they could have come from the data. Make them a parameter, compute them from a formula in forward(), "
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
