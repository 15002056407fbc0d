"""The models that a message can name. Their definitions are part of the certificate's format."""

import math

from torch import nn

from pacbound.format.certificate import DatasetInfo
from pacbound.format.layers import images
from pacbound.format.messages.message import Header
from pacbound.format.models import architectures, scattering, sequence
from pacbound.format.models.initial import initialise
from pacbound.format.models.network import Head, Hinges, Network, Standardize
from pacbound.format.projectors.projectors import MAX_ENTRIES
from pacbound.format.support.errors import InputError

# How many values each option has, counting from 0.
OPTION_VALUES = {"size": len(scattering.SIZES), "mirror": len(images.MIRRORS), "upright": 2}
_TRAINED = {
    "mlp": architectures.mlp,
    "lenet5": architectures.lenet5,
    "cnn": architectures.cnn,
    "resnet20": architectures.resnet20,
    **sequence.MODELS,
}
_UPRIGHT = images.Upright()
_FOR_ANY_SHAPE = ("linear", "additive", "mlp")


def build(header: Header, data: DatasetInfo) -> Network:
    shape, classes = data.input_shape, len(data.classes)
    _check(header, data)
    if header.model == "scattering":
        size = header.options["size"]
        stem = scattering.scattering(shape, size, header.options["mirror"], header.options["upright"])
        return Network(Head(scattering.SIZES[size][3], classes, ordered=True), stem)
    if header.model == "linear":
        features = math.prod(shape)
        return Network(Head(features, classes, Standardize(features**-0.5) if len(shape) > 1 else nn.Identity()))
    if header.model == "additive":
        numeric = (data.preparation or {}).get("numeric", shape[0])
        if len(shape) > 1 or not isinstance(numeric, int) or not 0 <= numeric <= shape[0]:
            raise InputError(f"additive needs a table or rows of numbers, and these inputs have shape {shape}.")
        return Network(Head(shape[0] + len(Hinges.KNOTS) * numeric, classes, Hinges(numeric)))
    body = initialise(_TRAINED[header.model](shape, classes), header.seed)
    if header.model != "cnn":
        return Network(body)
    architectures.start_from_wavelets(body)
    share = images.MIRRORS[header.options["mirror"]]
    return Network(images.Mirrored(body, share) if share else body, _UPRIGHT if header.options["upright"] else None)


def _check(header: Header, data: DatasetInfo) -> None:
    if data.input_dtype == "int64":
        raise InputError(f"{header.model} cannot read tokens. Give your own --model, or make the inputs floats.")
    if len(data.input_shape) != 3 and header.model not in _FOR_ANY_SHAPE:
        raise InputError(
            f"{header.model} needs images, and these inputs have shape {data.input_shape}. Use linear or mlp."
        )
    # The widest layers: a head or the hidden layer of `mlp` over every input, and the first over every channel.
    inputs = math.prod(data.input_shape) if header.model in _FOR_ANY_SHAPE else 32 * data.input_shape[0]
    if inputs * (128 if header.model == "mlp" else len(data.classes)) > MAX_ENTRIES:
        raise InputError(
            f"{header.model} would have over {MAX_ENTRIES:,} weights on inputs of shape {data.input_shape}."
        )
    for name, count in OPTION_VALUES.items():
        if header.options.get(name, 0) >= count:
            raise InputError(f"The option {name} runs from 0 to {count - 1}, so it cannot be {header.options[name]}.")
