"""What Algorithm 8 does to a trained network, with no training afterwards."""

import copy
import math

import torch
from torch import Tensor, nn

from pacbound.analysis.options import CompressionOptions
from pacbound.analysis.records import Compressed, CompressedLayer, Compression, Errors
from pacbound.analysis.subject import Subject, plain_names
from pacbound.format import evaluation
from pacbound.format.data.task import Examples
from pacbound.format.layers.convolutions import Site, substitute, survey
from pacbound.format.layers.filters import CompressedConv2d, overlap, sizes
from pacbound.format.support import progress
from pacbound.format.support.errors import InputError
from pacbound.format.support.layers import watching

# They need no memory, but this many take minutes.
_MAX_DRAWS = 1 << 32


def compress_network(subject: Subject, options: CompressionOptions) -> Compression:
    body, device, task = subject.classifier.body.to(subject.device), subject.device, subject.task
    if not any(isinstance(layer, nn.Conv2d | CompressedConv2d) for layer in body.modules()):
        raise InputError(
            f"{subject.name} has no trained Conv2d to compress. Give a convolutional network, such as --model cnn."
        )
    train = subject.sample(task.train, options.examples)
    test = subject.sample(task.test, options.examples) if task.test else None
    return Compression(
        **subject.heading(options.examples),
        eta=options.eta,
        k_factor=options.k_factor,
        seed=options.seed,
        parameters=_parameters(body),
        errors=_errors(body, train, test, device),
        results=tuple(_at(epsilon, body, train, test, options, device) for epsilon in options.epsilon),
    )


def _at(
    epsilon: float,
    body: nn.Module,
    train: Examples,
    test: Examples | None,
    options: CompressionOptions,
    device: torch.device,
) -> Compressed:
    body, names = copy.deepcopy(body), plain_names(body)
    sites, left = survey(body, evaluation.as_input(train.x[:2], device))
    layers: dict[Site, CompressedConv2d] = {}
    for site in progress.track(sites, f"Drawing filters for epsilon {epsilon:g}"):
        k, p = sizes(epsilon, options.eta, overlap(site.conv), options.k_factor)
        if k * p >= (entries := site.conv.weight.numel()):
            left[site.name] = f"kp = {k * p:,} is no less than its {entries:,} weights"
        elif site.draws(k, p) > _MAX_DRAWS:
            left[site.name] = f"it would take {site.draws(k, p):,} draws, over the limit of {_MAX_DRAWS:,}"
        else:
            layers[site] = CompressedConv2d(site.conv, site.input_size, k, p, options.seed, names[site.name]).fix()

    rows = []
    for (site, layer), (noise, signal, inputs) in zip(
        layers.items(), _energies(body, layers, train, device), strict=True
    ):
        scale = site.conv.out_channels * float(site.conv.weight.square().sum()) * inputs
        rows.append(
            CompressedLayer(
                name=names[site.name],
                k=layer.k,
                p=layer.p,
                locations=site.locations,
                parameters_before=_parameters(site.conv),
                parameters_after=_parameters(layer),
                output_error=math.sqrt(noise / signal) if 0 < signal < math.inf else None,
                readout_error=math.sqrt(noise / scale) if 0 < scale < math.inf else None,
            )
        )
    body = substitute(body, {site.conv: layer for site, layer in layers.items()})
    return Compressed(
        epsilon=epsilon,
        layers=tuple(rows),
        left_alone={plain: left[name] for name, plain in names.items() if name in left},
        parameters=_parameters(body),
        errors=_errors(body, train, test, device),
    )


def _energies(
    body: nn.Module, layers: dict[Site, CompressedConv2d], examples: Examples, device: torch.device
) -> list[list[float]]:
    """For each layer, the sums of |noise|^2, |A * x|^2 and |x|^2, with the other layers as they were."""
    if not layers:
        return []
    compressed: dict[nn.Module, CompressedConv2d] = {site.conv: layer for site, layer in layers.items()}
    sums = {conv: torch.zeros(3, dtype=torch.float64, device=device) for conv in compressed}

    def compare(conv: nn.Module, x: Tensor, output: Tensor) -> None:
        layer = compressed[conv]
        signal = output if layer.bias is None else output - layer.bias[:, None, None]
        sums[conv] += torch.stack([part.square().sum() for part in (layer(x) - output, signal, x)])

    with watching(compressed, compare):
        evaluation.run(body, examples.x, device, "Comparing outputs")
    return [total.tolist() for total in sums.values()]


def _errors(body: nn.Module, train: Examples, test: Examples | None, device: torch.device) -> Errors:
    def error(examples: Examples) -> float:
        return float(evaluation.predict(body, examples.x, device).wrong(examples.y).mean())

    return Errors(train=error(train), test=error(test) if test else None)


def _parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
