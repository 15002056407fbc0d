"""Finding a network's layers, and watching them while it runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn


def with_weights(network: nn.Module) -> dict[str, nn.Module]:
    """The layers that have parameters of their own, by name."""
    return {name: layer for name, layer in network.named_modules() if list(layer.parameters(recurse=False))}


@contextmanager
def watching(layers: Iterable[nn.Module], hook: Callable[[Any, Any, Any], Any]) -> Iterator[None]:
    """After each call of a layer, `hook` gets the layer, its first input and its output, and may return another."""

    def after(layer: nn.Module, args: tuple[Any, ...], named: dict[str, Any], output: Any) -> Any:
        return hook(layer, next(iter((*args, *named.values())), None), output)

    with ExitStack() as handles:
        for layer in layers:
            handles.enter_context(layer.register_forward_hook(after, with_kwargs=True))
        yield


def makes_hard_choices(network: nn.Module) -> bool:
    """Such a network cannot be a stem, since near-ties are not seen in output that is cached."""
    return any(getattr(layer, "makes_hard_choices", False) for layer in network.modules())
