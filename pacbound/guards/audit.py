"""A user's model from scratch, or projector, may use only its input, seeded weights and a few single numbers.

One forward pass is watched, and a projector's construction too. That covers every input, because the pass may not
look at a value that came from the input except through torch, and so cannot take another way for other values.
"""

import itertools
import linecache
import math
import numbers
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import EllipsisType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pacbound.format.certificate import DatasetInfo
from pacbound.format.priors import user
from pacbound.format.priors.batch_statistics import refuse_batch_dependence
from pacbound.format.priors.seeding import seeded_tensors
from pacbound.format.projectors.base import Projector
from pacbound.format.projectors.declared import Draws, make_projector
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError, users_code
from pacbound.guards.tracing import as_tensor, holds_numbers, refuse_sigmoid

# Distinct fractions, such as scales and epsilons; the entries of one list, such as a shape; and the changes of stride
# among the single positions that are picked along one axis.
MOST_FRACTIONS, _LONGEST_LIST, _MOST_JUMPS = 24, 8, 4
# What is done to the input before it meets a weight, compressed. A loop is short, and a list of signs is not.
_MOST_RECIPE_BYTES = 45
_SETTINGS = (str, type, slice, EllipsisType, FunctionType, torch.dtype, torch.device, torch.layout, torch.memory_format)
# These hand a tensor's values to Python, and these its memory, which could then be filled unseen.
_READS = {"tolist", "item", "__bool__", "__float__", "__int__", "__index__", "__complex__", "__repr__", "__format__"}
_READS |= {"equal", "allclose", "is_nonzero", "__contains__", "nonzero", "argwhere", "__reduce_ex__"}
_SHARES = {"numpy", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "storage", "apply_", "map_"}
_CONSTRUCTORS = ("tensor", "as_tensor", "asarray", "new_tensor", "new")
_WHY = "Values that the seed cannot regenerate could have come from the data."
_WAYS_OUT = (
    "Make them a parameter, compute them from a formula in forward(), or keep all of the model's weights and say "
    "where they came from with --pretrained-on."
)


def check_blank_model(network: nn.Module, data: DatasetInfo) -> None:
    """`network` has just been wiped. This refuses it if anything could have survived that."""
    with users_code("Running the model"):
        refuse_batch_dependence(user.Logits(network), user.probe(data))
        refuse_sigmoid(network, data)
        # Wiping resets the running statistics too.
        norms = [layer for layer in network.modules() if isinstance(layer, _NormBase)]
        x, statistics = user.probe(data), [each for layer in norms for each in layer.buffers(False)]
        audit = _Audit(x, [*seeded_tensors(network), *statistics])
        if problem := audit.watch(lambda: network(x)):
            named = next(
                (name for name, held in network.named_buffers() if any(held is t for t in audit.foreign)), None
            )
            raise InputError(f"The model {problem}{f' ({named})' if named else ''}. {_WHY} {_WAYS_OUT}")


def check_projector(builder: Any, built: Projector, seed: int) -> None:
    """A user's projector is made again and run under the same watch, with the seed's draws as its only weights."""
    z = torch.from_numpy(Stream(0, "probe").normal(built.dim)).float()
    audit, builder, outputs = _Audit(z, []), user.resolve(builder), []

    class Watched(Draws):
        def _tensor(self, values: np.ndarray) -> Tensor:
            drawn = super()._tensor(values)
            audit.known[id(drawn)] = drawn, False, True
            return drawn

    def run() -> Tensor:
        outputs.append(make_projector(builder, built.size, built.dim, Watched(Stream(seed, "projector")))(z))
        return outputs[0]

    with torch.no_grad():
        expected = built(z.clone())
    if problem := audit.watch(run):
        raise InputError(f"The projector {problem}. {_WHY} Take them from its third argument, or from a formula.")
    if not torch.equal(outputs[0].float(), expected):
        raise InputError("The projector differs each time that it is made. Draw only from its third argument.")


class _Audit(TorchFunctionMode):
    def __init__(self, x: Tensor, seeded: list[Tensor]) -> None:
        super().__init__()
        # They are not raised, since the model's own code could catch that.
        self.problems: list[str] = []
        self.foreign: list[Any] = []
        self.busy = False
        # Whether each known tensor depends on the input, and on a weight. It is kept, so that its id is not reused.
        self.known = {id(x): (x, True, False)} | {id(tensor): (tensor, False, True) for tensor in seeded}
        self._fractions: set[float] = set()
        self._picks: dict[tuple[Any, ...], dict[int, None]] = defaultdict(dict)
        self._parts: dict[int, tuple[tuple[str, int], int]] = {}
        self._recipe: list[str] = []
        self._constants: list[str] = []

    def watch(self, work: Callable[[], Any]) -> str | None:
        """The first thing that `work` does which it may not."""
        with torch.no_grad(), _Unseen(self), self:
            output = work()
        for tensor in tree_leaves(output):
            if isinstance(tensor, Tensor):
                self.admit(tensor)
        return next(iter(self.problems), None) or self.excess()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, operands = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__, (args, kwargs or {})
        was_busy, self.busy = self.busy, True
        try:
            self._inspect(operands)
            if name in _CONSTRUCTORS and any(isinstance(data, list | tuple) for data in (*args, *operands[1].values())):
                self.admit(func(*args, **operands[1]), "a list of numbers")
            tensors = [leaf for leaf in tree_leaves(operands) if isinstance(leaf, Tensor)]
            from_input, from_weights = (any(self.known[id(tensor)][at] for tensor in tensors) for at in (1, 2))
            if (name in _SHARES or (name in _READS and from_input)) and (line := _users_line()):
                self.problems.append(f"takes values out of torch, or branches on them, at {line}")
            for tensor in tensors:
                if place := self._parts.pop(id(tensor), None):
                    self._picks[place[0]][place[1]] = None
            result = func(*args, **(kwargs or {}))
        finally:
            self.busy = was_busy
        made = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        changed = tensors[:1] if name == "__setitem__" or (name.endswith("_") and not name.endswith("__")) else []
        for tensor in (*made, *changed):
            # Writing into a view changes what it is a view of.
            for each in (tensor, *([tensor._base] if changed and tensor._base is not None else [])):
                _, *before = self.known.get(id(each), (each, False, False))
                self.known[id(each)] = each, from_input or before[0], from_weights or before[1]
        if name in ("__getitem__", "__setitem__", "select", "narrow"):
            self._note_picks(args[:2] if name == "__setitem__" else args)
        elif isinstance(result, tuple | list):
            # Using some of the parts of a tensor that was split is picking them.
            self._parts |= {id(part): ((name, len(made)), place) for place, part in enumerate(made)}
        values = () if name == "__getitem__" else args[2:] if name == "__setitem__" else operands
        step = f"{name}{[value for value in tree_leaves(values) if isinstance(value, int | float)]}"
        if made and from_input and not from_weights:
            self._recipe.append(step)
        elif name in ("__setitem__", "fill_") or (made and not from_input and not from_weights):
            self._constants.append(step)
        if not from_input and _LONGEST_LIST < len(tensors) > len(set(map(id, tensors))):
            # A long list of a few tensors says as much as a list of numbers.
            self._constants += [str(id(tensor)) for tensor in tensors]
        return result

    def _inspect(self, value: Any) -> None:
        if isinstance(value, list | tuple | range) and len(value) and all(isinstance(v, numbers.Real) for v in value):
            if len(value) > _LONGEST_LIST:
                self.admit(np.array(value, np.float64), "a list of numbers")
                return
            value = list(value)
        if isinstance(value, list | tuple | dict):
            inner = list(value.values() if isinstance(value, dict) else value)
            for each in inner:
                self._inspect(each)
        elif holds_numbers(value):
            self.admit(value)
        elif isinstance(value, numbers.Real | np.bool_):
            self._fractions |= {float(value)} if math.isfinite(value) and float(value) % 1 else set()
        elif not (value is None or isinstance(value, (*_SETTINGS, numbers.Number, range))):
            self.problems.append(f"uses a {type(value).__name__}, which may hold any numbers")

    def admit(self, value: Tensor | np.ndarray, what: str = "a tensor that is not one of its parameters") -> None:
        if id(value) in self.known:
            return
        # A parameter that is made from a known tensor is that tensor under another name.
        if twin := next((known for known in self.known.values() if _same_memory(known[0], value)), None):
            self.known[id(value)] = value, *twin[1:]  # type: ignore[assignment]
            return
        self.known[id(value)] = value, False, False  # type: ignore[assignment]
        values = as_tensor(value).detach()
        values = (values.dequantize() if values.is_quantized else values.to_dense()).double().squeeze()
        if not _data_free(values):
            self.foreign.append(value)
            self.problems.append(f"uses {what}, with {values.numel():,} values")
        elif values.numel():
            self._inspect(float(values.flatten()[0]))

    def _note_picks(self, args: tuple[Any, ...]) -> None:
        index = args[1] if len(args) == 2 and isinstance(args[1], tuple) else args[1:]
        for axis, at in enumerate(index):
            for place in tree_leaves(at.start if isinstance(at, slice) else at):
                if isinstance(place, numbers.Integral):
                    self._picks[tuple(args[0].shape), axis][int(place)] = None

    def excess(self) -> str | None:
        """Single numbers are part of the architecture only while they are few."""
        if len(self._fractions) > MOST_FRACTIONS:
            return f"uses {len(self._fractions):,} different constants, and at most {MOST_FRACTIONS} may be its own"
        for picks in self._picks.values():
            if np.count_nonzero(np.diff(list(picks), 2)) > _MOST_JUMPS:
                return f"picks {len(picks):,} positions of a tensor one by one, in no regular pattern"
        if _is_irregular(self._recipe, free_kinds=len(self._recipe)):
            return "treats parts of its input one by one, in no regular pattern"
        if _is_irregular(self._constants, free_kinds=MOST_FRACTIONS):
            return "fills a tensor number by number, in no regular pattern"
        return None


def _is_irregular(steps: list[str], free_kinds: int) -> bool:
    """Each kind of step is one symbol, and the first use of so many kinds is free."""
    kinds: dict[str, int] = defaultdict(itertools.count().__next__)
    size = len(zlib.compress(bytes(kinds[step] % 256 for step in steps), 9))
    return size > _MOST_RECIPE_BYTES + 1.5 * min(len(kinds), free_kinds)


def _same_memory(one: Any, other: Any) -> bool:
    with torch._C.DisableTorchFunction():
        dense = all(isinstance(each, Tensor) and each.layout == torch.strided for each in (one, other))
        return dense and len({(each.data_ptr(), each.shape, each.stride(), each.dtype) for each in (one, other)}) == 1


class _Unseen(TorchDispatchMode):
    """Compiled code calls torch's kernels without passing the audit."""

    def __init__(self, audit: _Audit) -> None:
        super().__init__()
        self._audit = audit

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first call would import the whole compiler.
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        audit = self._audit
        if not audit.busy:
            # What such a call may have changed, as loading a file does, is looked at afresh when it is next used.
            changed = tree_leaves(args[:1]) if func._schema.is_mutable else []
            if any(audit.known.get(id(each), (each, False))[1] for each in tree_leaves((args, kwargs))):
                audit.problems.append("hands values that depend on its input to compiled code, such as TorchScript")
            for each in changed:
                audit.known.pop(id(each), None)
        with torch._C.DisableTorchFunction():
            return func(*args, **(kwargs or {}))


def _users_line() -> str | None:
    """Where the user's code asked for a value, or None if that is harmless.

    Libraries of layers read sizes and masks, and hold no data. An assertion can only end the pass.
    """
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") in ("torch.overrides", "torch._tensor", __name__):
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    library = frame.f_globals.get("__name__", "").startswith(("torch.nn.", "transformers.", "timm."))
    asserts = linecache.getline(file, line).lstrip().startswith(("assert ", "assert("))
    return None if library or asserts else f"line {line} of {Path(file).name}"


def _data_free(values: Tensor) -> bool:
    """A constant, whole numbers at even steps, a triangular mask, or the standard table of sinusoidal positions."""
    flat = values.flatten()
    if (flat == flat[:1]).all() or ((flat.diff() == flat.diff()[0]).all() and not (flat % 1).any()):
        return True
    if values.ndim != 2:
        return False
    rows, columns = (torch.arange(size) for size in values.shape)
    for above in (columns > rows[:, None], columns >= rows[:, None]):
        if torch.equal(values, torch.where(above, values[0, -1], values[-1, 0])):
            return True
    angles = rows[:, None] * 1e4 ** (-2 * (columns // 2).double() / len(columns)) + columns % 2 * math.pi / 2
    return torch.allclose(values, angles.sin(), rtol=0, atol=2e-7 * len(rows) + 1e-6)
