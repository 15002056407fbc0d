"""The quantities of Arora et al. (2018) and Definitions 6.1 and 6.2, for each example. No Jacobian is ever formed.

x^i is layer i's pre-activation. A bias is a weight on a constant input, so that J x^i = x^j holds exactly.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pacbound.analysis.chain import Chain, Layer, Pass
from pacbound.format import evaluation
from pacbound.format.data.task import Examples
from pacbound.format.support import progress

_BATCH_VALUES = 1 << 20
# A departure from linearity under this fraction of |x^j| is rounding.
_ROUNDING = 1e-5

# A quantity's name, then the layer or layers that it belongs to.
Key = tuple[str, int] | tuple[str, int, int]


@dataclass(frozen=True)
class Sampling:
    # Random directions for the sketch of a Jacobian. One with no more rows than this is taken exactly.
    probes: int
    # |e| / |x^i| for the noise e, and the probability with which smoothness may fail under it.
    noise: float
    delta: float
    seed: int


def measure(
    chain: Chain, examples: Examples, sampling: Sampling, device: torch.device, stage: str
) -> dict[Key, np.ndarray]:
    generator = torch.Generator(device).manual_seed(sampling.seed)
    size = max(1, _BATCH_VALUES * (1 if device.type == "cpu" else 16) // sum(math.prod(a.shape) for a in chain.layers))
    batches = []
    for start in progress.track(range(0, len(examples), size), stage):
        x = evaluation.as_input(examples.x[start : start + size], device)
        labels = torch.tensor(examples.y[start : start + size], device=device)
        with evaluation.exact():
            with torch.enable_grad():
                seen = chain.run(x, {0: lambda output: output.requires_grad_()})
            found = dict(_norms(chain, seen, labels)) | dict(_jacobians(chain, seen, sampling.probes, generator))
            found |= {
                ("smoothness", i): _smoothness(chain, x, seen, i, sampling, generator) for i in range(len(chain.layers))
            }
        batches.append({key: values.detach().double().cpu().numpy() for key, values in found.items()})
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The true class's lead over the best other. Nothing leads for a label outside the classes."""
    true = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return logits.masked_fill(~true, -math.inf).amax(dim=1) - logits.masked_fill(true, -math.inf).amax(dim=1)


def _energy(x: Tensor) -> Tensor:
    return x.square().sum(dim=tuple(range(1, x.ndim)))


def _norms(chain: Chain, seen: Pass, labels: Tensor) -> Iterator[tuple[Key, Tensor]]:
    last = len(chain.layers) - 1
    yield ("margin", last), margins(seen.logits, labels)
    yield ("output", last), _energy(seen.outputs[-1] if seen.outputs[-1].ndim == 2 else seen.logits).sqrt()
    for i, layer in enumerate(chain.layers):
        output, given = _energy(seen.outputs[i]), _energy(seen.inputs[i]) + layer.biased * layer.locations
        yield ("cushion", i), (output / (layer.energy * given)).sqrt()
        yield ("contraction", i), (output / _energy(seen.inputs[i + 1])).sqrt() if i < last else torch.ones_like(output)


def _directions(output: Tensor, probes: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Vectors u, for each example, whose u u^T sum to the identity: exactly, or in expectation."""
    if (width := output[0].numel()) <= probes:
        for row in torch.eye(width, device=output.device):
            yield row.view(output.shape[1:]).expand_as(output)
    else:
        for _ in range(probes):
            yield (2 * torch.empty_like(output).bernoulli_(generator=generator) - 1) / math.sqrt(probes)


def _jacobians(chain: Chain, seen: Pass, probes: int, generator: torch.Generator) -> Iterator[tuple[Key, Tensor]]:
    """One backward pass from x^j gives u^T J^ij for every earlier layer i."""
    # The identity J^ii is spread evenly.
    betas = [seen.logits.new_ones(len(seen.logits)) for _ in chain.layers]
    for j, target in list(enumerate(seen.outputs))[1:]:
        sources = seen.outputs[:j]
        # |J_(a,b)|_F^2 for each location, and the squared length of the constant input's column, x^j - J x^i.
        by_location = [target.new_zeros(len(target), layer.locations) for layer in chain.layers[:j]]
        constants = [target.new_zeros(len(target)) for _ in sources]
        for u in _directions(target, probes, generator):
            along = (u * target).flatten(1).sum(dim=1)
            for i, row in enumerate(torch.autograd.grad(target, sources, u, retain_graph=True)):
                by_location[i] += row.square().sum(dim=1).reshape(len(row), -1)
                constants[i] += (along - (row * sources[i]).sum(dim=tuple(range(1, row.ndim)))).square()
        for i, layer in enumerate(chain.layers[:j]):
            total, biased = by_location[i].sum(dim=1), any(later.biased for later in chain.layers[i + 1 : j + 1])
            product = (total + biased * constants[i]) * (_energy(sources[i]) + biased)
            yield ("interlayer", i, j), (layer.locations * _energy(target) / product).sqrt()
            betas[i] = betas[i].fmax((layer.locations * by_location[i].amax(dim=1) / total).sqrt())
    yield from ((("beta", i), beta) for i, beta in enumerate(betas))


def _smoothness(chain: Chain, x: Tensor, seen: Pass, i: int, sampling: Sampling, generator: torch.Generator) -> Tensor:
    """The largest rho that holds for all later layers, for all but a fraction delta of the draws of noise."""
    later, source = seen.outputs[i + 1 :], seen.outputs[i]
    if not later:
        return source.new_full((len(x),), math.inf)
    # J^T u is linear in u, and its own backward pass takes e to J e. The graph is built once for all the draws.
    with torch.enable_grad():
        us = [torch.zeros_like(target, requires_grad=True) for target in later]
        (pulled,) = torch.autograd.grad(later, source, us, create_graph=True)
    lengths, deviation = [_energy(target).sqrt() for target in later], _noise_profile(chain.layers[i], seen.inputs[i])
    draws, found = math.ceil(1 / sampling.delta), []
    for _ in range(draws):
        e = _gaussian_like(source, generator) * deviation
        e *= (sampling.noise * (_energy(source) / _energy(e)).sqrt()).nan_to_num(0, 0).view(-1, *[1] * (e.ndim - 1))
        moved = chain.run(x, {i: e.add}).outputs[i + 1 :]
        linear = torch.autograd.grad(pulled, us, e, retain_graph=True)
        departures = [
            _energy(after - before - change).sqrt() / length
            for after, before, change, length in zip(moved, later, linear, lengths, strict=True)
        ]
        worst = torch.stack(departures).amax(dim=0)
        found.append(sampling.noise / worst.masked_fill(worst < _ROUNDING, 0))
    # A new draw is worse than the worst of 1 / delta with probability under delta.
    return torch.stack(found).amin(dim=0)


def _gaussian_like(x: Tensor, generator: torch.Generator) -> Tensor:
    # Torch draws several times faster into a flat tensor than into one with its channels last.
    return torch.randn(x.numel(), generator=generator, device=x.device).as_strided(
        x.shape, torch.empty_like(x).stride()
    )


def _noise_profile(layer: Layer, given: Tensor) -> Tensor | float:
    """Algorithm 8's noise is near Gaussian, and at each location it is as large as the patch that is read there."""
    if (windows := layer.windows) is None:
        return 1.0
    squares = windows.pixels(given.square()).sum(dim=1, keepdim=True)
    return windows.patches(squares).sum(dim=(1, 2)).sqrt().T.reshape(len(given), 1, *windows.output_size)
