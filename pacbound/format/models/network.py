"""What a model is to the rest of the package, and what stands behind a message."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pacbound.format.certificate import PriorInfo, Setting
from pacbound.format.messages.message import Header


@dataclass(frozen=True)
class Network:
    """A frozen stem, whose output is computed once for a dataset, under a body with its initial weights w0.

    The body's parameters that require gradients span the space in which the subspace is drawn. The body is new
    on each build; equal stems are one object, which is how their features are shared.
    """

    body: nn.Module
    stem: nn.Module | None = None


@dataclass(frozen=True)
class Prior:
    """Whatever is fixed without seeing the certified examples. From scratch with a built-in model: nothing."""

    setting: Setting = "scratch"
    # Of the declared model, which a message can name instead of a built-in one.
    name: str = ""
    build: Callable[[Header], Network] | None = None
    # The message's options for the declared model.
    options: dict[str, int] = field(default_factory=dict)
    # Whether "the prior, unchanged" is a classifier worth trying, and whether anything else is.
    complete: bool = False
    trainable: bool = True
    info: PriorInfo | None = None
    # Weights that exist nowhere else, and are saved beside the certificate.
    weights: dict[str, Tensor] | None = None
    assumptions: tuple[str, ...] = ()
    # Its index among the priors that were tried on this dataset.
    prior_index: int = 0
    # Tells it from priors with the same `info`, for checkpoints.
    architecture: str = ""
    # A hub model's own resizing, which new images go through as they are read.
    resize: Callable[[Any], Any] | None = None
    # Where it was found, for the certificate's `environment`.
    provenance: dict[str, str] = field(default_factory=dict)


class Head(nn.Module):
    """A linear classifier that starts at zero, over features of about unit length and a constant.

    `prepare` has no parameters. With `ordered`, the features come in falling order of importance.
    """

    # Features of unit length need larger weights than a network's hidden units do.
    subspace_gain = 4.0

    def __init__(self, features: int, classes: int, prepare: nn.Module | None = None, ordered: bool = False) -> None:
        super().__init__()
        self.prepare, self.ordered = prepare or nn.Identity(), ordered
        self.weight = nn.Parameter(torch.zeros(classes, 1 + features))

    def features(self, x: Tensor) -> Tensor:
        return functional.pad(self.prepare(x).flatten(1), (1, 0), value=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.features(x) @ self.weight.T


class Standardize(nn.Module):
    """Centres and scales each example by itself alone, so that no statistic of a dataset is needed."""

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        return channels_last(functional.layer_norm(x, x.shape[1:], eps=1e-2) * self.gain)


class Hinges(nn.Module):
    """Adds bends to the first `numeric` features, so that a linear head fits a piecewise-linear curve to each."""

    KNOTS = (-1.0, 0.0, 1.0, 2.0)

    def __init__(self, numeric: int) -> None:
        super().__init__()
        self.numeric = numeric

    def forward(self, x: Tensor) -> Tensor:
        numbers = x[:, : self.numeric]
        # Each bend opens away from the centre, where it touches the fewest examples.
        return torch.cat([x, *(((numbers - knot) * math.copysign(1, knot)).relu() for knot in self.KNOTS)], dim=1)


def channels_last(x: Tensor) -> Tensor:
    """Convolutions and pooling keep the layout of their input, and are about twice as fast in this one."""
    return x.clone(memory_format=torch.channels_last) if x.ndim == 4 else x


class _Detaching(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def copy_of[M: nn.Module](module: M, memo: dict[int, Any] | None = None) -> M:
    """A deep copy, even of a model that has kept an activation, which torch refuses to copy."""
    with _Detaching():
        return copy.deepcopy(module, memo)


def fan_in(weight: Tensor) -> int:
    return math.prod(weight.shape[1:])
