"""What a user's network does in a forward pass. No certificate holds any of this, so it may change freely."""

import hashlib
import numbers
import uuid
from contextlib import suppress
from types import EllipsisType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves

from pacbound.format.certificate import DatasetInfo
from pacbound.format.names import display_name
from pacbound.format.priors import user
from pacbound.format.projectors.declared import Draws, make_projector
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.modules import copy_of

_SHOWN = numbers.Number | np.generic | str | slice | EllipsisType | torch.dtype | None


class Trace(TorchFunctionMode):
    """Records each operation of a forward pass with its operands, and the tensors that come from elsewhere."""

    def __init__(self, known: list[Tensor]) -> None:
        super().__init__()
        # An operation's name, and its operands.
        self.steps: list[tuple[str, str]] = []
        self.foreign: list[Tensor] = []
        # Each tensor is kept, so that its id is not used again, with the name that it has in `steps`.
        self._known = {id(tensor): (tensor, f"given {place}") for place, tensor in enumerate(known)}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = tree_leaves((args, kwargs or {}))
        self.foreign += [as_tensor(value) for value in given if holds_numbers(value) and id(value) not in self._known]
        self.note(func.__self__.__name__ if func.__name__ == "__get__" else func.__name__, (args, kwargs))
        result = func(*args, **(kwargs or {}))
        for place, value in enumerate(tree_leaves((given, result))):
            if isinstance(value, Tensor):
                self._known.setdefault(id(value), (value, f"{len(self.steps)}.{place}"))
        return result

    def note(self, operation: str, operands: Any) -> None:
        leaves, structure = tree_flatten(operands)
        names = [v if isinstance(v, _SHOWN) else self._known.get(id(v), (v, type(v).__name__))[1] for v in leaves]
        self.steps.append((operation, f"{names} {structure}"))


def holds_numbers(value: Any) -> bool:
    return isinstance(value, Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def as_tensor(value: Tensor | np.ndarray) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(value.astype(np.float64))


def trace(network: nn.Module, x: Tensor) -> Trace:
    with torch.no_grad(), Trace([x, *network.parameters()]) as seen:
        output = network(x)
    seen.note("return", output)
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


def refuse_sigmoid(network: nn.Module, data: DatasetInfo) -> None:
    """A single output is taken for a logit, whose sign is the class."""
    reshaping = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "__getitem__", "size", "shape", "return")
    x = user.probe(data)
    operations = [name for name, _ in trace(network, x).steps if name not in reshaping]
    with torch.no_grad():
        if operations[-1:] in (["sigmoid"], ["sigmoid_"]) and user.first_tensor(network(x)).numel() == len(x):
            raise InputError(
                "The model ends in a sigmoid, which is always above 0. Return the logit that goes into it."
            )


def projector_fingerprint(given: Any) -> str:
    """Of what a user's projector gives at a few sizes. One that runs at none of them is never taken for another."""
    with users_code(f"Loading {display_name(given)}"):
        builder, outputs = user.resolve(given), []
    for size, dim in ((60, 6), (4096, 64), (5000, 50), (70_000, 128)):
        with suppress(Exception), torch.no_grad():
            z = torch.from_numpy(Stream(0, "fingerprint").normal(dim)).float()
            weights = make_projector(builder, size, dim, Draws(Stream(0, "projector")))(z).double()
            outputs.append(f"{weights @ torch.from_numpy(Stream(1, 'fingerprint').normal(size)):.3g}")
    bound = [
        each
        for each in tree_leaves([getattr(builder, name, ()) for name in ("args", "keywords")])
        if isinstance(each, _SHOWN)
    ]
    return hashlib.sha256(repr((outputs or uuid.uuid4(), bound)).encode()).hexdigest()


def runs_in_float64(network: nn.Module, data: DatasetInfo) -> bool:
    """A model that casts to float32, or makes such tensors itself, does not."""
    with suppress(Exception), torch.no_grad():
        return user.first_tensor(copy_of(network).double()(user.probe(data).double())).dtype == torch.float64
    return False
