"""Priors with a declared model. `compute` and `verify` build them with these same functions."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.core.bits import MessageError
from pacbound.core.certificate import DatasetInfo, PriorInfo
from pacbound.core.message import MODELS, Spec
from pacbound.errors import InputError
from pacbound.models import audit, hub, images, ordinary, user
from pacbound.models.communication import makes_hard_choices
from pacbound.models.initial import initialise
from pacbound.models.network import Head, Network, Prior
from pacbound.models.weights import Weights, load_into, weights_sha256
from pacbound.progress import log

# The message's `tune` option, in order. With `kept`, tuning starts from the prior's own last layer, not a new one.
TUNES = ("head", "all", "norm")
_TUNING_GAIN = 0.1
BUILT_IN = tuple(name for name in MODELS if name != "declared")

ARCHITECTURE = "The model's architecture was chosen without seeing the certified examples."
_PRETRAINED = "The pretrained weights never saw the certified examples. They are said to come from: {source}."
_SPLIT = "The prior's weights were trained on the prior split alone."


def is_built_in(model: Any) -> bool:
    return isinstance(model, str) and model in BUILT_IN


def from_scratch(model: Any, data: DatasetInfo) -> Prior:
    """A user's architecture, with nothing kept of the weights that it arrived with."""
    name, network = user.display_name(model), user.instantiate(model, data)
    if replaced := audit.replace_batch_norm(network):
        log.warning(f"{replaced} BatchNorm layers became GroupNorm, since their statistics would carry data uncounted.")
    template = user.with_logits(blank(network, data, seed=0), data)

    def build(spec: Spec) -> Network:
        if spec.dim == 0:
            raise MessageError("The message says that the prior is unchanged, and this prior has no weights.")
        return Network(initialise(copy.deepcopy(template), spec.seed))

    return Prior(
        name=name,
        build=build,
        options={"tune": TUNES.index("all"), "kept": 0, "resolution": 0},
        info=PriorInfo(model_sha256=audit.fingerprint(network, user.probe(data))),
        assumptions=(ARCHITECTURE,),
    )


def blank(network: nn.Module, data: DatasetInfo, seed: int) -> nn.Module:
    """Wipe a user's network, in place, and refuse it if anything could have survived."""
    for layer in initialise(network, seed).modules():
        if isinstance(layer, nn.modules.batchnorm._NormBase):
            layer.reset_running_stats()
    with user.users_code("Running the model"):
        audit.refuse_kept_data(network, user.probe(data))
        audit.refuse_batch_dependence(user.Logits(network), user.probe(data))
    return network


def architecture(model: Any, data: DatasetInfo) -> nn.Module:
    return ordinary.ordinary(model, data) if is_built_in(model) else user.instantiate(model, data)


def from_weights(model: Any, data: DatasetInfo, weights: Weights, source: str, tune: str) -> Prior:
    """Transfer from a file. Only the last linear layer may be for other classes."""
    network = architecture(model, data).eval()
    complete = load_into(network, weights, spare=_last_linear(network, data))
    info = PriorInfo(weights_sha256=weights_sha256(weights), pretrained_on=source)
    return _with_weights(model, network, data, info, complete, tune)


def from_split(model: Any, data: DatasetInfo, weights: Weights, mirror: bool, tune: str) -> Prior:
    network = ordinary.for_prior_split(model, data, 0) if is_built_in(model) else user.instantiate(model, data)
    load_into(network.eval(), weights)
    info = PriorInfo(weights_sha256=weights_sha256(weights), options={"mirror": mirror})
    return _with_weights(model, network, data, info, True, tune)


def _with_weights(
    model: Any, network: nn.Module, data: DatasetInfo, info: PriorInfo, complete: bool, tune: str
) -> Prior:
    transfer = info.pretrained_on is not None
    name, assumptions = model, [_PRETRAINED.format(source=info.pretrained_on) if transfer else _SPLIT]
    if not is_built_in(model):
        name = user.display_name(model)
        assumptions.insert(0, ARCHITECTURE)
        info = info.model_copy(update={"model_sha256": audit.fingerprint(network, user.probe(data))})
    mirrored: Callable[[nn.Module], nn.Module] = images.Mirrored if info.options.get("mirror") else lambda same: same
    whole = None
    try:
        whole = mirrored(user.with_logits(network, data)) if complete else None
    except InputError:
        if tune == "none":
            raise
    last, backbone = _last_linear(network, data), copy.deepcopy(network)
    if last:
        backbone.set_submodule(last, nn.Identity())
    stem = mirrored(_Flat(backbone if last != "" else nn.Identity()))

    def build(spec: Spec) -> Network:
        if spec.dim and spec.options["kept"] and whole and last is not None and _tune(spec) == "head":
            body = user.Logits(
                copy.deepcopy(network.get_submodule(last)).requires_grad_(), getattr(whole, "columns", None)
            )
            built = Network(_gently(body), stem)
        else:
            built = _tuned(spec, data, lambda: stem, whole)
        if built.stem and makes_hard_choices(stem):
            return Network(nn.Sequential(copy.deepcopy(stem).cpu().requires_grad_(False), built.body))
        return built

    return _pretrained(name, build, info, tuple(assumptions), whole is not None, tune, resolution=0)


def from_hub(name: str, data: DatasetInfo, source: str, tune: str, resolution: int = 0) -> Prior:
    model, whole = hub.load(name, data, classifier=tune == "none"), None
    if tune == "none":
        labels = [label.casefold() for label in model.labels]
        named = all(wanted.casefold() in labels for wanted in data.classes)
        columns = [labels.index(wanted.casefold()) for wanted in data.classes] if named else None
        if not named and not all(wanted.isdecimal() for wanted in data.classes):
            raise InputError(f"The outputs of {name} ({', '.join(model.labels[:5])}, ...) do not name these classes.")
        whole = user.Logits(model.at(0), columns) if named else user.with_logits(model.at(0), data)
    stem_at = functools.cache(lambda side: _Flat(model.at(side), cache_as=f"{model.sha256} {side}"))

    def build(spec: Spec) -> Network:
        if (side := spec.options.get("resolution", 0)) > 1024:
            raise MessageError(f"The message asks for images {side:,} pixels wide, and the limit is 1,024.")
        return _tuned(spec, data, lambda: stem_at(side), whole)

    info = PriorInfo(weights_sha256=model.sha256, pretrained_on=source, options={"classifier": tune == "none"})
    assumptions = (ARCHITECTURE, _PRETRAINED.format(source=source))
    return _pretrained(name, build, info, assumptions, whole is not None, tune, resolution)


def _pretrained(
    name: str,
    build: Callable[[Spec], Network],
    info: PriorInfo,
    assumptions: tuple[str, ...],
    complete: bool,
    tune: str,
    resolution: int,
) -> Prior:
    if tune == "none" and not complete:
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
        complete=complete,
        trainable=tune != "none",
        info=info,
        assumptions=assumptions,
    )


def _tune(spec: Spec) -> str:
    if spec.options["tune"] >= len(TUNES):
        raise MessageError("The message names a way of tuning that this release does not have.")
    return TUNES[spec.options["tune"]]


def _tuned(spec: Spec, data: DatasetInfo, stem: Callable[[], nn.Module], whole: nn.Module | None) -> Network:
    """Normalisation statistics stay as they are: every network here is in evaluation mode for good."""
    if spec.dim == 0:
        if whole is None:
            raise MessageError("The message says that the prior is unchanged, and this prior is not a classifier.")
        return Network(copy.deepcopy(whole).cpu())
    last = None
    if spec.options["kept"] and _tune(spec) != "head" and whole is not None:
        body = copy.deepcopy(whole).cpu()
        last = body.get_submodule(_last_linear(body, data) or "")
    else:
        with user.users_code("Running the pretrained network"), torch.no_grad():
            width = stem().eval()(user.probe(data)[:1].to(next(stem().parameters(), torch.empty(0)).device)).shape[1]
        head = Head(width, len(data.classes), _UnitLength())
        if _tune(spec) == "head":
            return Network(head, stem())
        body = nn.Sequential(copy.deepcopy(stem()).cpu(), head)
    for layer in body.modules():
        free = _tune(spec) == "all" or "Norm" in type(layer).__name__ or isinstance(layer, Head) or layer is last
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad_(free)
    return Network(_gently(body))


def _gently(body: nn.Module) -> nn.Module:
    """Trained weights should move by much less than their own size."""
    for layer in body.modules():
        if not isinstance(layer, Head):
            layer.subspace_gain = _TUNING_GAIN  # type: ignore[assignment]
    return body


def _last_linear(network: nn.Module, data: DatasetInfo) -> str | None:
    """The name of the last layer with weights to run, if that is a linear one."""
    ran: list[tuple[str, nn.Module]] = []
    layers = [(name, layer) for name, layer in network.named_modules() if list(layer.parameters(recurse=False))]
    hooks = [
        layer.register_forward_pre_hook(lambda layer, *_, name=name: ran.append((name, layer)))
        for name, layer in layers
    ]
    with torch.no_grad():
        network(user.probe(data))
    for hook in hooks:
        hook.remove()
    return ran[-1][0] if ran and isinstance(ran[-1][1], nn.Linear) and ran.count(ran[-1]) == 1 else None


class _Flat(nn.Module):
    """A network's output as one row of features. `cache_as` names the network, if its features are worth storing."""

    def __init__(self, network: nn.Module, cache_as: str | None = None) -> None:
        super().__init__()
        self.network, self.cache_as = network, cache_as

    def forward(self, x: Tensor) -> Tensor:
        return user.first_tensor(self.network(x)).reshape(x.shape[0], -1)


class _UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x - x.mean(dim=1, keepdim=True), eps=1e-6)
