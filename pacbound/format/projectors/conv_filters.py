"""Algorithm 8 in a whole network: which convolutions it can take, and the body that `conv-filters` names."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pacbound.format.certificate import DatasetInfo
from pacbound.format.layers.filters import CompressedConv2d, overlap
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.message import Header
from pacbound.format.models.network import Network
from pacbound.format.priors import user
from pacbound.format.projectors.projectors import MAX_ENTRIES
from pacbound.format.support.hooks import watching, with_weights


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


def compressed_layers(network: nn.Module) -> list[CompressedConv2d]:
    return [layer for layer in network.modules() if isinstance(layer, CompressedConv2d)]


def with_compressed_updates(header: Header, network: Network, data: DatasetInfo) -> Network:
    """Each convolution that shrinks keeps w0 as a shared filter, under an update from Algorithm 8.

    A layer's k is the message's k times the layer's overlap. Nothing is drawn until the sizes have been checked.
    """
    unit, p = header.options["k"], header.options["p"]
    if min(unit, p) < 1:
        raise MessageError("The message's k and p must both be at least 1.")
    # Above a stem there is either a head, or a network that takes images of the same shape.
    convolves = any(isinstance(layer, nn.Conv2d) for layer in network.body.modules())
    sites = survey(network.body.eval(), user.probe(data))[0] if convolves else []
    sites = [site for site in sites if site.conv.weight.requires_grad]
    if not sites:
        raise MessageError(
            "conv-filters needs a Conv2d to train, and this model has none. Use --model cnn, or another --projector."
        )
    ks = {site: k for site in sites if (k := unit * overlap(site.conv)) * p < site.conv.weight.numel()}
    if not ks:
        largest = max(site.conv.weight.numel() for site in sites)
        raise MessageError(
            f"conv-filters can compress no layer: each would store at least as many numbers as its filter has "
            f"(the largest has {largest:,}). Raise --epsilon or --eta."
        )
    if (draws := sum(site.draws(k, p) for site, k in ks.items())) > MAX_ENTRIES:
        raise MessageError(
            f"conv-filters would draw {draws:,} numbers here, over its limit of {MAX_ENTRIES:,}. "
            "Raise --epsilon or --eta."
        )
    # By position, not by name: a model's fingerprint ignores the names of its layers.
    layers: dict[nn.Module, nn.Module] = {
        site.conv: CompressedConv2d(site.conv, site.input_size, k, p, header.seed, str(position), as_update=True)
        for position, (site, k) in enumerate(ks.items())
    }
    return Network(substitute(network.body, layers), network.stem)
