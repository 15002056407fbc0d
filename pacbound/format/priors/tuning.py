"""Which weights of a trained network a message moves. Normalisation statistics never do."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.certificate import DatasetInfo
from pacbound.format.layers.adapters import with_adapters
from pacbound.format.layers.head import Head
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models import TUNES
from pacbound.format.models.network import Network
from pacbound.format.priors import user
from pacbound.format.support.errors import users_code
from pacbound.format.support.layers import makes_hard_choices, watching, with_weights
from pacbound.format.support.modules import copy_of

# Trained weights should move by much less than their own size.
_GAIN = 0.1


class Backbone(nn.Module):
    """A network's output as one row of features. `cache_as` names the network, if its features are worth storing."""

    def __init__(self, network: nn.Module, cache_as: str | None = None, largest_batch: int | None = None) -> None:
        super().__init__()
        self.network, self.cache_as, self.largest_batch = network, cache_as, largest_batch

    def forward(self, x: Tensor) -> Tensor:
        return user.first_tensor(self.network(x)).reshape(x.shape[0], -1)


class _UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x - x.mean(dim=1, keepdim=True), eps=1e-6)


def tuned(
    header: Header,
    data: DatasetInfo,
    backbone: Callable[[], nn.Module],
    whole: nn.Module | None,
    own_head: nn.Module | None = None,
) -> Network:
    """`whole` is the prior as a classifier, if it is one, and `own_head` its part above the backbone."""
    if header.options["tune"] >= len(TUNES):
        raise MessageError("The message names a way of tuning that this release does not have.")
    tune, kept = TUNES[header.options["tune"]], header.options["kept"]
    if tune != "head" and kept and whole is not None:
        body = _copy(whole)
        return Network(_freed(body, tune, header.seed, body.get_submodule(last_linear(body, data) or "")))
    stem = backbone()
    head = (
        _freed(_copy(own_head), "all", header.seed) if tune == "head" and kept and own_head else _new_head(stem, data)
    )
    if tune == "head" and not makes_hard_choices(stem):
        return Network(head, stem)
    return Network(nn.Sequential(_freed(_copy(stem), tune, header.seed), head))


def last_linear(network: nn.Module, data: DatasetInfo) -> str | None:
    """The name of the last layer with weights to run, if that is a linear one."""
    names = {layer: name for name, layer in with_weights(network).items()}
    ran: list[nn.Module] = []
    with torch.no_grad(), watching(names, lambda layer, *_: ran.append(layer)):
        network(user.probe(data))
    return names[ran[-1]] if ran and isinstance(ran[-1], nn.Linear) and ran.count(ran[-1]) == 1 else None


def _copy(module: nn.Module) -> nn.Module:
    return copy_of(module).cpu()


def _new_head(stem: nn.Module, data: DatasetInfo) -> Head:
    # A hub model's stems share their weights, which another of them may have moved.
    device = next(stem.parameters(), torch.empty(0)).device
    with users_code("Running the pretrained network"), torch.no_grad():
        return Head(stem.to(device).eval()(user.probe(data)[:1].to(device)).shape[1], data.outputs, _UnitLength())


def _freed(module: nn.Module, tune: str, seed: int, last: nn.Module | None = None) -> nn.Module:
    if tune == "lora":
        return with_adapters(module, seed, _GAIN)
    for layer in module.modules():
        is_head = isinstance(layer, Head)
        free = tune == "all" or (tune == "norm" and ("Norm" in type(layer).__name__ or is_head or layer is last))
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad_(free)
        if not is_head:
            layer.subspace_gain = _GAIN  # type: ignore[assignment]
    return module
