"""Built-in models that read an image row by row."""

from collections.abc import Callable

from torch import nn

MODELS: dict[str, Callable[[tuple[int, ...], int], nn.Module]] = {}
