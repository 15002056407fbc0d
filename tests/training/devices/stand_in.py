"""A device that computes on the CPU but has CUDA's rules, so that a misplaced tensor shows without a GPU."""

import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

# Torch knows this name, and nothing is ever really put there.
DEVICE, CPU = torch.device("mps"), torch.device("cpu")
# These give the host a value, or need one to know their result's size or to check it.
_READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__format__", "__reduce_ex__", "equal"}
_READS |= {"allclose", "nonzero", "unique", "bincount", "linalg_cholesky", "linalg_solve", "linalg_eigh"}
_MAY_MIX = {"_has_compatible_shallow_copy_type", "__set__", "_parse_to", "copy_", "to"}


class StandIn(TorchFunctionMode):
    """`reads` and `writes` list the size of each transfer to the host, and from it."""

    def __init__(self):
        super().__init__()
        self.reads, self.writes = [], []
        self._storages = weakref.WeakValueDictionary()

    def holds(self, tensor):
        return not torch.nn.parameter.is_lazy(tensor) and id(tensor.untyped_storage()) in self._storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        here = [tensor for tensor in given if self.holds(tensor)]
        if name in ("device", "is_cpu") and here:
            return DEVICE if name == "device" else False
        if name in ("to", "cpu", "type_as"):
            return self._move(name, *args, **kwargs)
        if name == "_parse_to" or name == "device":
            return func(*args, **kwargs)
        if here:
            self._check(name, args, kwargs, given)
        wanted = kwargs.get("device")
        result = func(*args, **kwargs | ({"device": CPU} if wanted else {}))
        on_device = torch.device(wanted) == DEVICE if wanted else here and name not in _MAY_MIX
        return self._placed(result) if on_device else result

    def _check(self, name, args, kwargs, given):
        elsewhere = [tensor for tensor in given if not self.holds(tensor)]
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the device cannot become a NumPy array.")
        masked = name == "__getitem__" and any(index.dtype == torch.bool for index in given[1:])
        if name in _READS or name == "numpy" or masked:
            self.reads.append(given[0].numel() if name in ("numpy", "tolist", "__reduce_ex__") else 1)
        elif name == "copy_" and elsewhere:
            (self.writes if self.holds(args[0]) else self.reads).append(args[0].numel())
        elif name in ("__getitem__", "__setitem__") and self.holds(args[0]):
            self.writes += [tensor.numel() for tensor in elsewhere]
        # As with CUDA, a single number on the host may join in, unless it is what gets changed.
        elif name not in _MAY_MIX and any(t.ndim or (t is args[0] and name[-1] == "_" != name[-2]) for t in elsewhere):
            raise RuntimeError(f"{name} was given tensors on the device and on the host.")

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        if name == "cpu":
            wanted, dtype = CPU, None
        elif args and isinstance(args[0], Tensor):
            wanted, dtype = DEVICE if self.holds(args[0]) else CPU, args[0].dtype
        else:
            wanted, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        there = self.holds(tensor) if wanted is None else wanted == DEVICE
        if moved := there != self.holds(tensor):
            (self.writes if there else self.reads).append(tensor.numel())
        layout = kwargs.get("memory_format") or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or moved, memory_format=layout)
        return self._placed(result) if there else result

    def _placed(self, result):
        def place(leaf):
            if isinstance(leaf, Tensor):
                self._storages[id(leaf.untyped_storage())] = leaf.untyped_storage()

        tree_map(place, result)
        return result
