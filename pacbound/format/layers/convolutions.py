"""Which of a network's convolutions Algorithm 8 can take."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pacbound.format.layers.filters import CompressedConv2d
from pacbound.format.support.layers import watching, with_weights


@dataclass(frozen=True)
class Site:
    """A convolution where it stands in a network."""

    name: str
    conv: nn.Conv2d
    input_size: tuple[int, int]
    locations: int

    def draws(self, k: int, p: int) -> int:
        return self.locations * k * k * p


def survey(network: nn.Module, x: Tensor) -> tuple[list[Site], dict[str, str]]:
    """The convolutions that Algorithm 8 can take on inputs like `x`, and why it cannot take each other layer."""
    layers = with_weights(network)
    owners = Counter(id(parameter) for layer in layers.values() for parameter in layer.parameters(recurse=False))
    seen: dict[nn.Module, set[tuple[int, int, int]]] = {conv: set() for conv in layers.values() if _is_plain(conv)}

    def note(conv: nn.Module, given: Tensor, output: Tensor) -> None:
        seen[conv].add((given.shape[-2], given.shape[-1], output.shape[-2] * output.shape[-1]))

    with torch.no_grad(), watching(seen, note):
        network(x)

    sites, left = [], {}
    for name, layer in layers.items():
        if isinstance(layer, CompressedConv2d):
            left[name] = "it is compressed already"
        elif not isinstance(layer, nn.Conv2d):
            left[name] = f"it is a {type(layer).__name__}, not a Conv2d"
        elif layer not in seen:
            left[name] = "a subclass or a hook changes what it computes"
        elif len(seen[layer]) != 1:
            left[name] = "it runs on inputs of several sizes" if seen[layer] else "it is never called"
        elif owners[id(layer.weight)] > 1:
            left[name] = "it shares its filter with another layer"
        else:
            ((height, width, locations),) = seen[layer]
            sites.append(Site(name, layer, (height, width), locations))
    return sites, left


def _is_plain(layer: nn.Module) -> bool:
    return type(layer) is nn.Conv2d and not (layer._forward_hooks or layer._forward_pre_hooks)


def substitute(network: nn.Module, layers: dict[nn.Module, nn.Module]) -> nn.Module:
    """Put each value in the place of its key, wherever that is registered. This changes `network`."""
    for parent in list(network.modules()):
        parent._modules.update({name: layers[child] for name, child in parent._modules.items() if child in layers})
    return layers.get(network, network)
