"""What a user's network does in a forward pass. No certificate holds any of this, so it may change freely."""

import hashlib
from types import EllipsisType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

_PLAIN = int | float | str | slice | EllipsisType
# The attributes that shape what one of torch's layers computes. They are listed, since each release adds others.
_SETTINGS = (
    *("kernel_size", "stride", "padding", "padding_mode", "dilation", "groups", "ceil_mode", "count_include_pad"),
    *("output_size", "output_padding", "size", "scale_factor", "mode", "dim", "start_dim", "end_dim", "eps"),
    *("negative_slope", "alpha", "beta", "threshold", "value", "min_val", "max_val", "lambd", "approximate"),
    *("num_groups", "num_heads", "batch_first", "bidirectional", "norm_first", "activation"),
)


class Trace(TorchFunctionMode):
    """Records what a forward pass does between torch's own layers, and the tensors that come from elsewhere."""

    def __init__(self, known: list[Tensor]) -> None:
        super().__init__()
        self.steps: list[str] = []
        self.foreign: list[Tensor] = []
        self.depth = 0
        # Each tensor is kept, so that its id is not used again, with the name that it has in `steps`.
        self._known = {id(tensor): (tensor, f"given {place}") for place, tensor in enumerate(known)}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = tree_leaves((args, kwargs or {}))
        self.foreign += [as_tensor(value) for value in given if holds_numbers(value) and id(value) not in self._known]
        if not self.depth:
            self.steps.append(f"{func.__name__}{tree_map(self.name, (args, kwargs))}")
        result = func(*args, **(kwargs or {}))
        if func.__name__ in ("tensor", "as_tensor", "asarray", "new_tensor") and isinstance(args[-1], list | tuple):
            self.foreign.append(result)
        for place, value in enumerate(tree_leaves((given, result))):
            if isinstance(value, Tensor):
                self._known.setdefault(id(value), (value, f"{len(self.steps)}.{0 if self.depth else place}"))
        return result

    def name(self, value: Any) -> object:
        return value if isinstance(value, _PLAIN) else self._known.get(id(value), (None, None))[1]


def holds_numbers(value: Any) -> bool:
    return isinstance(value, Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def as_tensor(value: Tensor | np.ndarray) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(value.astype(np.float64))


def trace(network: nn.Module, x: Tensor) -> Trace:
    seen = Trace([x, *network.parameters()])

    def enter(layer: nn.Module, inputs: Any) -> None:
        # A layer's parts are listed with it, since its fast path may never call them.
        for part in () if seen.depth else layer.modules():
            settings = [getattr(part, name, None) for name in _SETTINGS]
            settings = [getattr(setting, "__name__", setting) for setting in settings]
            seen.steps.append(f"{type(part).__name__}{[s for s in settings if isinstance(s, _PLAIN | tuple)]}")
        if not seen.depth:
            seen.steps.append(f"on {tree_map(seen.name, inputs)}")
        seen.depth += 1

    def leave(*_: Any) -> None:
        seen.depth -= 1

    layers = [
        m for m in network.modules() if type(m).__module__.startswith("torch.") and not isinstance(m, nn.Sequential)
    ]
    hooks = [hook for m in layers for hook in (m.register_forward_pre_hook(enter), m.register_forward_hook(leave))]
    try:
        with torch.no_grad(), seen:
            network(x)
    finally:
        for hook in hooks:
            hook.remove()
    return seen


def fingerprint(network: nn.Module, x: Tensor) -> str:
    """Tells architectures apart, for sweeps and checkpoints. It may differ for two that compute the same."""
    # The last part of a parameter's name decides how it is initialised.
    parameters = [(name.rpartition(".")[2], tuple(value.shape)) for name, value in network.named_parameters()]
    seen = trace(network, x)
    digest = hashlib.sha256(repr((parameters, seen.steps)).encode())
    for tensor in seen.foreign:
        digest.update(tensor.detach().float().numpy(force=True).tobytes())
    return digest.hexdigest()
