"""What each kind of model provides. A built-in one works for any size of input, and has no batch statistics."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Network
from pacbound.format.priors.base import Prior
from pacbound.format.support.errors import InputError

MAX_WEIGHTS = 1 << 28


class Model(ABC):
    needs_images = True
    # How many values each option has, counting from 0.
    option_values: ClassVar[dict[str, int]] = {}

    def __init__(self, header: Header, prior: Prior) -> None:
        self.header, self.prior = header, prior
        self.shape, self.classes = prior.data.input_shape, prior.data.outputs
        self.check()

    @abstractmethod
    def network(self) -> Network: ...

    def widest_layer(self) -> int:
        """About how many weights it has, so that an absurd shape is refused before anything is built."""
        return (32 * self.shape[0] if self.needs_images else math.prod(self.shape)) * self.classes

    def check(self) -> None:
        model, options = self.header.model, self.header.options
        if self.prior.data.input_dtype == "int64":
            raise InputError(f"{model} cannot read tokens. Give your own --model, or make the inputs floats.")
        if self.needs_images and len(self.shape) != 3:
            raise InputError(f"{model} needs images, and these inputs have shape {self.shape}. Use linear or mlp.")
        if self.widest_layer() > MAX_WEIGHTS:
            raise InputError(f"{model} would have over {MAX_WEIGHTS:,} weights on inputs of shape {self.shape}.")
        for name, count in self.option_values.items():
            if options[name] >= count:
                raise InputError(f"The option {name} runs from 0 to {count - 1}, so it cannot be {options[name]}.")
