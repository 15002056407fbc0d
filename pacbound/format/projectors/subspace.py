"""w = w0 + P z: from a message's header to a family of classifiers, one for each vector of coordinates."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pacbound.format.certificate import DatasetInfo
from pacbound.format.layers.filters import CompressedConv2d
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.message import Header
from pacbound.format.models import builtin
from pacbound.format.models.network import Head, Network, Prior, copy_of, fan_in
from pacbound.format.projectors import projectors
from pacbound.format.projectors.conv_filters import compressed_layers, with_compressed_updates
from pacbound.format.seeds import Stream
from pacbound.format.support import kernels
from pacbound.format.support.errors import InputError

# Compressed filters must outweigh the random filter under them, with few coordinates.
_FILTER_GAIN = 4


class Subspace(nn.Module):
    """Calling it with coordinates and a batch of the stem's features gives logits."""

    def __init__(self, header: Header, network: Network) -> None:
        super().__init__()
        self.header, self.network, self.body = header, network, kernels.with_fast_pooling(network.body).eval()
        # The numbers that compressed filters store come first, as their projector expects.
        stored = {id(layer.stored) for layer in compressed_layers(self.body)}
        parameters = sorted(self.body.named_parameters(), key=lambda named: id(named[1]) not in stored)
        self._trained = {name: p.shape for name, p in parameters if p.requires_grad}
        self._sizes = [math.prod(shape) for shape in self._trained.values()]
        if not sum(self._sizes):
            raise InputError("The model has no parameters to train.")
        self.body.requires_grad_(False)
        self.projector = _projector(header, self.body, self._trained)
        # A head's projector has its own taper, and a table's entries are whole numbers.
        exact = isinstance(self.projector, projectors.KronHead | projectors.Identity)
        self.taper = nn.Buffer(torch.ones(1) if exact else torch.from_numpy(projectors.taper(header.dim)).float())
        names = {id(self.body.get_parameter(name)): name for name in self._trained}
        # Every place where a trained parameter is registered: tied weights have several.
        self._slots: list[tuple[dict[str, Any], str, str, nn.Parameter | None]] = [
            (module._parameters, leaf, names[id(parameter)], parameter)
            for module in self.body.modules()
            for leaf, parameter in module._parameters.items()
            if id(parameter) in names
        ]
        # As two long vectors, w0 and the scales take one operation in a step, however many layers there are.
        scales = torch.tensor([_scale(self.body, name, self.projector) for name in self._trained])
        self.scales = nn.Buffer(
            torch.cat([scale.expand(size) for scale, size in zip(scales, self._sizes, strict=True)])
        )
        self.initial = nn.Buffer(torch.cat([self.body.get_parameter(name).cpu().flatten() for name in self._trained]))

    def weights(self, z: Tensor) -> dict[str, Tensor]:
        project = self.projector.roughly if torch.is_autocast_enabled(z.device.type) else self.projector
        with torch.autocast(z.device.type, enabled=False):
            parts = torch.addcmul(self.initial, project(z * self.taper), self.scales).split(self._sizes)
        return {name: part.view(shape) for (name, shape), part in zip(self._trained.items(), parts, strict=True)}

    def forward(self, z: Tensor, features: Tensor) -> Tensor:
        # `functional_call` corrupts a model in which a module is registered twice, and costs more than this.
        weights = self.weights(z)
        try:
            for slots, leaf, name, _ in self._slots:
                slots[leaf] = weights[name]
            return self.body(features)
        finally:
            for slots, leaf, _, parameter in self._slots:
                slots[leaf] = parameter

    def for_training(self) -> "Subspace":
        """Spend memory on what each step would otherwise draw again, and make every layer differentiable."""
        for layer in compressed_layers(self.body):
            layer.keep_draws()
        # cuDNN gives a recurrent layer gradients only in training mode, where its one other difference is dropout.
        for recurrent in self.body.modules():
            if isinstance(recurrent, nn.RNNBase):
                recurrent.train().dropout = 0
        return self

    def body_at(self, z: Tensor) -> nn.Module:
        """An ordinary module that has these coordinates' weights, in evaluation mode."""
        body = copy_of(self.body)
        for name, weight in self.weights(z.detach()).items():
            body.get_parameter(name).copy_(weight)
        for layer in compressed_layers(body):
            layer.fix()
        return body.eval()


def build_network(header: Header, data: DatasetInfo, prior: Prior) -> Network:
    if header.model != "declared":
        network = builtin.build(header, data)
    elif prior.build is None:
        raise MessageError("The message names a declared model, and the certificate declares none.")
    else:
        network = prior.build(header)
    return with_compressed_updates(header, network, data) if header.projector == "conv-filters" else network


@dataclass(frozen=True)
class Capacity:
    """The dimensions that suit a network: multiples of `multiple` from `smallest` to `largest`."""

    largest: int
    smallest: int = 1
    multiple: int = 1
    # Whether it is a linear head with an aligned projector.
    head: bool = False

    def fit(self, dim: int) -> int:
        return min(max(dim - dim % self.multiple, self.smallest), self.largest)


def capacity(header: Header, network: Network) -> Capacity:
    if isinstance(network.body, Head) and header.projector == "kron-product":
        classes, features = network.body.weight.shape
        return Capacity((classes - 1) * features, classes - 1, classes - 1, head=True)
    size = sum(p.numel() for p in network.body.parameters() if p.requires_grad)
    if header.projector == "conv-filters":
        # With less than a third of the coordinates, the other layers could not use what the filters find.
        return Capacity(size, min(size, _stored(network.body) * 3 // 2 + 1))
    if header.projector == "kron-sum":
        return Capacity(min(size, projectors.KronSum.rank(max(size, 1))))
    return Capacity(min(size, projectors.MAX_DENSE_ENTRIES // max(size, 1)) if header.projector == "dense" else size)


def _projector(header: Header, body: nn.Module, trained: dict[str, torch.Size]) -> projectors.Projector:
    stream = Stream(header.seed, "projector")
    if isinstance(body, Head) and header.projector == "kron-product":
        classes, features = body.weight.shape
        return projectors.KronHead(classes, features, header.dim, stream, body.ordered)
    size = sum(map(math.prod, trained.values()))
    if header.projector == "conv-filters":
        return projectors.Bypass(size, header.dim, stream, _stored(body))
    return projectors.GENERAL[header.projector](size, header.dim, stream)


def _stored(body: nn.Module) -> int:
    return sum(layer.k * layer.p for layer in compressed_layers(body))


def _scale(body: nn.Module, name: str, projector: projectors.Projector) -> float:
    """A parameter's share of P: 1/sqrt(fan-in), with a gain that leaves trained coordinates near 1 in any model."""
    if isinstance(projector, projectors.KronHead | projectors.Identity):
        return 1.0
    parameter, owner = body.get_parameter(name), body.get_submodule(name.rpartition(".")[0])
    if isinstance(owner, CompressedConv2d) and parameter is owner.stored:
        # The same rule for the layer alone, less its factor N / kp and the sqrt(1 + p) by which G G^T / k lengthens.
        entries = math.prod(owner.filter_shape)
        gain = _FILTER_GAIN * (len(parameter) / entries) ** 0.5
        return gain / math.sqrt(entries / owner.filter_shape[0] * (1 + owner.p))
    if isinstance(projector, projectors.Bypass) and projector.rest:
        projector = projector.rest
    gain = 2 * math.sqrt(projector.size / projector.dim) * getattr(owner, "subspace_gain", 1.0)
    if isinstance(owner, Head | nn.Embedding | nn.EmbeddingBag):
        return gain
    return gain / math.sqrt(fan_in(parameter) if parameter.ndim > 1 else 16)
