"""w = w0 + P z: from a message's header to a family of classifiers, one for each vector of coordinates."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from pacbound.format import evaluation
from pacbound.format.layers.basic import compressed_layers
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models import MODELS
from pacbound.format.models.network import Classifier, Network, fan_in
from pacbound.format.priors.base import Prior
from pacbound.format.projectors import PROJECTORS
from pacbound.format.projectors.base import Projector, taper
from pacbound.format.seeds import Stream


def network_of(header: Header, prior: Prior) -> tuple[Network, type[Projector]]:
    network = MODELS[header.model](header, prior).network()
    if header.projector == "kron-product" and hasattr(network.body, "is_linear_head"):
        from pacbound.format.projectors.kron_head import KronHead

        return network, KronHead
    return PROJECTORS[header.projector].adapt(network, header, prior), PROJECTORS[header.projector]


def classifier_at(header: Header, prior: Prior, coordinates: np.ndarray) -> Classifier:
    with evaluation.exact():
        subspace = Subspace(header, prior)
        return Classifier(subspace.network.stem, subspace.put(torch.from_numpy(coordinates), subspace.body))


class Subspace(nn.Module):
    def __init__(self, header: Header, prior: Prior) -> None:
        super().__init__()
        self.header, (self.network, kind) = header, network_of(header, prior)
        self.body = body = self.network.body.eval()
        if any(isinstance(layer, nn.MaxPool2d) for layer in body.modules()):
            from pacbound.format.layers.pooling import with_fast_pooling

            with_fast_pooling(body)
        # The numbers that compressed filters store come first, as their projector expects.
        first = {id(layer.stored): layer.stored_scale() for layer in compressed_layers(body)}
        named = sorted(body.named_parameters(), key=lambda pair: id(pair[1]) not in first)
        trained = {name: parameter for name, parameter in named if parameter.requires_grad}
        self.shaping, moves = None, {}
        if header.shaped:
            from pacbound.format.projectors.shaping import Shaping

            self.shaping = Shaping(self.network, header, prior)
            trained |= (moves := self.shaping.moves())
        spanned = nn.ParameterList(trained.values()) if moves else body
        self.projector = kind.of(spanned, header.dim, Stream(header.seed, "projector"), prior)
        self.shapes, self._sizes = {name: p.shape for name, p in trained.items()}, [p.numel() for p in trained.values()]
        body.requires_grad_(False)
        scaled = self.projector.scaled
        self.taper = nn.Buffer(torch.from_numpy(taper(header.dim)).float() if scaled else torch.ones(1))
        scales = [first.get(id(p)) or self._scale(name, p) if scaled else 1.0 for name, p in trained.items()]
        # As two long vectors, w0 and the scales take one operation in a step, however many layers there are.
        self.scales = nn.Buffer(torch.cat(list(map(Tensor.expand, torch.tensor(scales), self._sizes))))
        self.initial = nn.Buffer(torch.cat([parameter.detach().cpu().flatten() for parameter in trained.values()]))

    def weights(self, z: Tensor) -> dict[str, Tensor]:
        with torch.autocast(z.device.type, enabled=False):
            parts = torch.addcmul(self.initial, self.projector(z * self.taper), self.scales).split(self._sizes)
        named = {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}
        return self.shaping(named) if self.shaping else named

    def put(self, z: Tensor, body: nn.Module) -> nn.Module:
        """Give these coordinates' weights to this subspace's body, or to a copy of it."""
        for name, weight in self.weights(z).items():
            body.get_parameter(name).copy_(weight)
        for layer in compressed_layers(body):
            layer.fix()
        return body.eval()

    def _scale(self, name: str, parameter: Tensor) -> float:
        """A parameter's share of P: 1/sqrt(fan-in), with a gain that leaves trained coordinates near 1 in any model."""
        owner = self.body.get_submodule(name.rpartition(".")[0])
        gain = 2 * self.projector.gain * getattr(owner, "subspace_gain", 1.0)
        gain *= self.shaping.others if self.shaping and name not in self.shaping.names else 1
        table = isinstance(owner, nn.Embedding | nn.EmbeddingBag) or (self.shaping and name in self.shaping.tables)
        if table or hasattr(owner, "is_linear_head"):
            return gain
        return gain / math.sqrt(fan_in(parameter) if parameter.ndim > 1 else 16)
