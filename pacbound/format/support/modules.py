"""Copying a network."""

import copy
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class _Detaching(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def copy_of[M: nn.Module](module: M, memo: dict[int, Any] | None = None) -> M:
    """A deep copy, even of a model that has kept an activation, which torch refuses to copy."""
    with _Detaching():
        return copy.deepcopy(module, memo)
