"""A start and a subspace that suit what each layer's inputs are like, as synthetic examples show. No data is used.

With C the covariance of a layer's inputs, its random weights and its moves are multiplied by C^(1/4), and made blind to
the mean input. That is a smooth function of C, found in float64, so every machine finds the same weights.
"""

import math
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.layers.synthetic import synthetic_images
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models.network import Classifier, Network, fan_in
from pacbound.format.priors.base import Prior
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import users_code
from pacbound.format.support.modules import copy_of

_POWER, _RIDGE, _WIDEST = 0.25, 0.01, 1 << 14
# Of a hidden layer and of the last: the size of its moves, and how many mixtures of its inputs they act on.
_GAINS, _MIXTURES = (1.0, 6.0), (64, 1024)
_measured: WeakKeyDictionary[Prior, dict[str, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _Inputs:
    """The mean of a layer's inputs, and the eigenvalues and eigenvectors of their covariance."""

    mean: Tensor
    values: Tensor
    vectors: Tensor

    def shaped(self, rows: Tensor) -> Tensor:
        """Each row then gives outputs of variance 1."""
        ridge = _RIDGE * self.values.sum() / len(self.mean)
        rows = rows + rows @ self.vectors * ((1 + self.values / ridge) ** _POWER - 1) @ self.vectors.T
        rows = rows - (rows @ self.mean)[:, None] * self.mean / (self.mean.square().sum() + self.values.max() / 4)
        variances = (rows @ self.vectors).square() @ self.values + ridge * rows.square().sum(dim=1)
        return rows / variances.sqrt().clamp(min=1e-30)[:, None]


class Shaping(nn.Module):
    """Sets a network's initial weights. A shaped weight then moves by G B, where only G lies in the subspace."""

    # The share of the usual moves that biases and other weights get.
    others = 0.25

    def __init__(self, network: Network, header: Header, prior: Prior) -> None:
        super().__init__()
        if len(prior.data.input_shape) < 2 or prior.data.input_dtype == "int64" or prior.setting != "scratch":
            raise MessageError("The message asks for a shaped start, which this model or data cannot have.")
        own: Any = None
        if header.model == "declared":
            from pacbound.format.projectors import own_layers as own
        self.tables = own.open_paths(network.body, prior.data.input_shape[-2]) if own else set()
        known, key = _measured.setdefault(prior, {}), repr((header.model, header.options, header.seed))
        known[key] = known.get(key) or _measure(network, prior)
        # The moves of many layers add up.
        self.names, share = list(known[key]), min(max(4 / (len(known[key]) or 1), 0.3), 1)
        self.starts, self.bases = nn.ParameterList(), nn.ParameterList()
        for name, (inputs, start, last) in known[key].items():
            weight, width = network.body.get_parameter(name).detach().copy_(start), fan_in(start)
            count = min(width, max(_MIXTURES[last], math.ceil(4 * header.dim / len(start))))
            mixtures = torch.from_numpy(Stream(header.seed, f"mixtures {len(self.bases)}").orthonormal(width, count))
            self.starts.append(weight.clone())
            self.bases.append(share * _GAINS[last] * inputs.shaped(mixtures.T).float())
            if own:
                own.calm_attention(name, self.starts[-1].detach(), self.bases[-1].detach())
        self.requires_grad_(False)

    def moves(self) -> dict[str, nn.Parameter]:
        """Each G, at zero."""
        sizes = ((len(start), len(basis)) for start, basis in zip(self.starts, self.bases, strict=True))
        return {name: nn.Parameter(torch.zeros(size)) for name, size in zip(self.names, sizes, strict=True)}

    def forward(self, parts: dict[str, Tensor]) -> dict[str, Tensor]:
        layers = zip(self.names, self.starts, self.bases, strict=True)
        return parts | {name: torch.addmm(w.flatten(1), parts[name], basis).view(w.shape) for name, w, basis in layers}


def _measure(network: Network, prior: Prior) -> dict[str, Any]:
    """In one pass, in which each layer is shaped just before it runs. The last one starts at zero."""
    whole, shape = Classifier(None, copy_of(network.body)).cpu().double(), prior.data.input_shape
    names = {id(weight): name for name, weight in whole.body.named_parameters()}
    found: dict[Any, Any] = {}
    ran: list[Any] = []

    def before(layer: Any, arguments: tuple[Any, ...]) -> None:
        weights = (layer._parameters.get(name) for name in ("weight", "in_proj_weight", "weight_ih_l0", "weight_ih"))
        weight: Any = next((each for each in weights if each is not None), None)
        ran.append(weight)
        if id(weight) in names and names[id(weight)] not in found and (inputs := _inputs(layer, weight, arguments)):
            # The mean of real examples is not known, and their brightness may matter.
            inputs = inputs if found else replace(inputs, mean=0 * inputs.mean)
            weight.copy_(inputs.shaped(weight.flatten(1)).view_as(weight))
            found[names[id(weight)]] = inputs, weight, False

    for layer in whole.body.modules():
        if not list(layer.children()) or isinstance(layer, nn.MultiheadAttention):
            layer.register_forward_pre_hook(before)
    channels, (height, width) = math.prod(shape[:-2]), shape[-2:]
    count = min(max((1 << 19) // math.prod(shape), 32), 512)
    x = functional.interpolate(synthetic_images(count, channels, min(max(height, width), 64)), (height, width)).double()
    with users_code("Running the model"), torch.no_grad():
        # Images lie between 0 and 1, and anything else is standardised.
        whole((x if len(shape) > 2 else 5 * (x - 0.5)).view(count, *shape))
    *earlier, last = [names.get(id(weight)) for weight in ran if weight is not None] or [None]
    if last in found and last not in earlier and len(found[last][1]) in (1, prior.data.outputs):
        found[last] = found[last][0], 0 * found[last][1], True
    return found


def _inputs(layer: Any, weight: Any, arguments: tuple[Any, ...]) -> _Inputs | None:
    if not (arguments and isinstance(x := arguments[0], Tensor) and weight.ndim > 1 and 1 < fan_in(weight) <= _WIDEST):
        return None
    most = 4096 if fan_in(weight) <= 1024 else 512
    if isinstance(layer, nn.Conv1d | nn.Conv2d) and x.ndim == weight.ndim:
        size, gaps = ((1, *each)[-2:] for each in (layer.kernel_size, layer.dilation))
        x = x.reshape(-1, weight.shape[1], *(1, *x.shape[2:])[-2:])[: max(32, 8 * most // math.prod(x.shape[2:]))]
        padding = (gap * (side // 2) * any(layer.padding) for side, gap in zip(size, gaps, strict=True))
        x = functional.unfold(x, size, gaps, tuple(padding), (1, *layer.stride)[-2:]).mT
    elif not isinstance(layer, nn.Linear | nn.MultiheadAttention | nn.RNNBase | nn.RNNCellBase):
        return None
    x = x.reshape(-1, fan_in(weight))
    x = x[Stream(0, "inputs of a layer").sample(len(x), most)]
    centred = (x - x.mean(dim=0)) / math.sqrt(len(x))
    if not centred.square().sum() > 1e-12:
        return None
    if len(x) < x.shape[1]:
        _, deviations, vectors = torch.linalg.svd(centred, full_matrices=False)
        return _Inputs(x.mean(dim=0), deviations.square(), vectors.T)
    return _Inputs(x.mean(dim=0), *torch.linalg.eigh(centred.T @ centred))
