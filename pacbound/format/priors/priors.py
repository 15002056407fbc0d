"""Priors with a declared model. `compute` and `verify` build them with these same functions."""

import functools
import reprlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import nn

from pacbound.format.certificate import DatasetInfo, PriorInfo
from pacbound.format.hub.loading import load_hub_model, resize_for
from pacbound.format.layers import images
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.message import MODELS, TUNES, Header
from pacbound.format.models.initial import initialise
from pacbound.format.models.network import Network, Prior, copy_of
from pacbound.format.priors import architectures, batch_statistics, probes, user
from pacbound.format.priors.tuning import Backbone, last_linear, tuned
from pacbound.format.priors.weights import Weights, load_into, weights_sha256
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.guards import tracing

BUILT_IN = tuple(name for name in MODELS if name != "declared")
# With more pixels than this at once, a hub model runs half as long again on a CPU.
_BATCH_PIXELS, _USUAL_SIDE = 400_000, 224

ARCHITECTURE = "The model's architecture was chosen without seeing the certified examples."
_PRETRAINED = "The pretrained weights never saw the certified examples. They are said to come from: {source}."
_SPLIT = "The prior's weights were trained on the prior split alone."


def is_built_in(model: Any) -> bool:
    return isinstance(model, str) and model in BUILT_IN


def check_name(model: Any) -> None:
    if not (model is None or is_built_in(model) or callable(model) or (isinstance(model, str) and ":" in model)):
        raise InputError(
            f"There is no model {reprlib.repr(model)}. Choose one of {', '.join(BUILT_IN)}, "
            "or name your own as file.py:name or package.module:name."
        )


def from_scratch(model: Any, data: DatasetInfo) -> Prior:
    """A user's architecture, with nothing kept of the weights that it arrived with."""
    name, network = user.display_name(model), user.instantiate(model, data)
    if replaced := batch_statistics.replace_batch_norm(network):
        log.warning(f"{replaced} BatchNorm layers became GroupNorm, since their statistics would carry data uncounted.")
    template = user.with_logits(blank(network, seed=0), data)

    def build(header: Header) -> Network:
        if header.dim == 0:
            raise MessageError("The message says that the prior is unchanged, and this prior has no weights.")
        return Network(initialise(copy_of(template), header.seed))

    return Prior(
        name=name,
        build=build,
        options={"tune": TUNES.index("all"), "kept": 0, "resolution": 0},
        info=PriorInfo(model_sha256=probes.shapes_sha256(network)),
        architecture=tracing.fingerprint(network, user.probe(data)),
        assumptions=(ARCHITECTURE,),
    )


def blank(network: nn.Module, seed: int) -> nn.Module:
    """Wipe a user's network, in place."""
    for layer in initialise(network, seed).modules():
        if isinstance(layer, nn.modules.batchnorm._NormBase):
            layer.reset_running_stats()
    return network


def architecture(model: Any, data: DatasetInfo) -> nn.Module:
    return architectures.ordinary(model, data) if is_built_in(model) else user.instantiate(model, data)


def split_architecture(model: Any, data: DatasetInfo, seed: int = 0) -> nn.Module:
    return architectures.for_prior_split(model, data, seed) if is_built_in(model) else user.instantiate(model, data)


def from_weights(model: Any, data: DatasetInfo, weights: Weights, source: str, tune: str) -> Prior:
    """Transfer from a file. Only the last linear layer may be for other classes."""
    network = architecture(model, data).eval()
    complete = load_into(network, weights, spare=last_linear(network, data))
    info = PriorInfo(weights_sha256=weights_sha256(weights), pretrained_on=source)
    return replace(_with_weights(model, network, data, info, complete, tune), weights=weights)


def from_split(model: Any, data: DatasetInfo, weights: Weights, mirror: bool, tune: str) -> Prior:
    network = split_architecture(model, data)
    load_into(network.eval(), weights)
    info = PriorInfo(weights_sha256=weights_sha256(weights), options={"mirror": mirror})
    return replace(_with_weights(model, network, data, info, True, tune), weights=weights)


def _with_weights(
    model: Any, network: nn.Module, data: DatasetInfo, info: PriorInfo, complete: bool, tune: str
) -> Prior:
    transfer = info.pretrained_on is not None
    assumptions = [_PRETRAINED.format(source=info.pretrained_on) if transfer else _SPLIT]
    if not is_built_in(model):
        assumptions.insert(0, ARCHITECTURE)
        info = info.model_copy(update={"model_sha256": probes.shapes_sha256(network)})
    mirrored: Callable[[nn.Module], nn.Module] = images.Mirrored if info.options.get("mirror") else lambda same: same
    try:
        logits = user.with_logits(network, data) if complete else None
    except InputError:
        # It is for other classes, and still has features to give.
        if tune == "none":
            raise
        logits = None
    last, features = last_linear(network, data), copy_of(network)
    if last:
        features.set_submodule(last, nn.Identity())
    backbone = mirrored(Backbone(nn.Identity() if last == "" else features))
    whole = mirrored(logits) if logits else None
    own_head = user.Logits(network.get_submodule(last), logits.columns) if logits and last is not None else None

    def build(header: Header) -> Network:
        return tuned(header, data, lambda: backbone, whole, own_head)

    unchanged = logits.with_others() if logits and transfer else whole
    prior = _pretrained(user.display_name(model), build, info, tuple(assumptions), unchanged, tune, resolution=0)
    return replace(prior, architecture=tracing.fingerprint(network, user.probe(data)))


def from_hub(name: str, data: DatasetInfo, source: str, tune: str, resolution: int = 0) -> Prior:
    model, whole = load_hub_model(name, data, classifier=tune == "none"), None
    if tune == "none":
        labels = [label.casefold() for label in model.labels]
        named = all(wanted.casefold() in labels for wanted in data.classes)
        columns = [labels.index(wanted.casefold()) for wanted in data.classes] if named else None
        if not named and not all(wanted.isdecimal() for wanted in data.classes):
            raise InputError(f"The outputs of {name} ({', '.join(model.labels[:5])}, ...) do not name these classes.")
        whole = user.Logits(model.at(0), columns) if named else user.with_logits(model.at(0), data)

    @functools.cache
    def stem_at(side: int) -> Backbone:
        largest_batch = max(1, _BATCH_PIXELS // (side or _USUAL_SIDE) ** 2)
        return Backbone(model.at(side), f"{model.sha256} {side} {data.format_version}", largest_batch)

    def build(header: Header) -> Network:
        if (side := header.options.get("resolution", 0)) > 1024:
            raise MessageError(f"The message asks for images {side:,} pixels wide, and the limit is 1,024.")
        return tuned(header, data, lambda: stem_at(side), whole)

    info = PriorInfo(weights_sha256=model.sha256, pretrained_on=source, options={"classifier": tune == "none"})
    assumptions = (ARCHITECTURE, _PRETRAINED.format(source=source))
    prior = _pretrained(name, build, info, assumptions, whole and whole.with_others(), tune, resolution)
    provenance = {"hub revision": model.revision} if model.revision else {}
    return replace(prior, provenance=provenance, resize=resize_for(name, data.format_version))


def _pretrained(
    name: str,
    build_tuned: Callable[[Header], Network],
    info: PriorInfo,
    assumptions: tuple[str, ...],
    unchanged: nn.Module | None,
    tune: str,
    resolution: int,
) -> Prior:
    def build(header: Header) -> Network:
        if header.dim:
            return build_tuned(header)
        if unchanged is None:
            raise MessageError("The message says that the prior is unchanged, and this prior is not a classifier.")
        return Network(copy_of(unchanged).cpu())

    if tune == "none" and unchanged is None:
        raise InputError(
            "--tune none needs weights for the whole model, and these lack a last layer for these classes."
        )
    return Prior(
        setting="data-dependent" if info.pretrained_on is None else "transfer",
        name=name,
        build=build,
        options={
            "tune": 0 if tune == "none" else TUNES.index(tune),
            "kept": int(info.pretrained_on is None),
            "resolution": resolution,
        },
        complete=unchanged is not None,
        trainable=tune != "none",
        info=info,
        assumptions=assumptions,
    )
