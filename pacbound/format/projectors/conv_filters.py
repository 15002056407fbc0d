"""Algorithm 8 as a projector: the message holds each convolution's compressed update."""

import torch
from torch import Tensor, nn

from pacbound.format.certificate import DatasetInfo
from pacbound.format.layers.basic import compressed_layers
from pacbound.format.layers.convolutions import substitute, survey
from pacbound.format.layers.filters import CompressedConv2d, overlap
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Network
from pacbound.format.priors import user
from pacbound.format.priors.base import Prior
from pacbound.format.projectors.base import Projector, trained_size
from pacbound.format.projectors.kron_product import KronProduct
from pacbound.format.projectors.sizes import MAX_ENTRIES
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError


def _with_compressed_updates(header: Header, network: Network, data: DatasetInfo) -> Network:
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


class ConvFilters(Projector):
    """The first `direct` coordinates are weights themselves. The others span a Kronecker subspace of the rest."""

    def __init__(self, size: int, dim: int, stream: Stream, direct: int) -> None:
        super().__init__(size, dim, stream)
        if dim < (smallest := min(direct + 1, size)):
            raise InputError(
                f"--dim {dim:,} is too small for conv-filters here: the compressed filters alone take {direct:,} "
                f"coordinates. Raise --dim to at least {smallest:,}, or raise --epsilon or --eta."
            )
        self.direct = direct
        self.rest = KronProduct(size - direct, dim - direct, stream) if size > direct else None
        self.gain = self.rest.gain if self.rest else self.gain

    @classmethod
    def adapt(cls, network: Network, header: Header, prior: Prior) -> Network:
        return _with_compressed_updates(header, network, prior.data)

    @classmethod
    def of(cls, body: nn.Module, dim: int, stream: Stream, prior: Prior) -> Projector:
        return cls(trained_size(body), dim, stream, _stored(body))

    @classmethod
    def dimensions(cls, body: nn.Module) -> range:
        # With less than a third of the coordinates, the other layers could not use what the filters find.
        return range(min(size := trained_size(body), _stored(body) * 3 // 2 + 1), size + 1)

    def forward(self, z: Tensor) -> Tensor:
        return z if self.rest is None else torch.cat([z[: self.direct], self.rest(z[self.direct :])])


def _stored(body: nn.Module) -> int:
    return sum(layer.k * layer.p for layer in compressed_layers(body))
