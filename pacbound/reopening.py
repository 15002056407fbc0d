"""The prior behind a stored certificate. Code and weights come from the caller, never from the certificate."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pacbound.files import StrPath
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data.loading import reload_task
from pacbound.format.data.task import Task
from pacbound.format.hub import format1
from pacbound.format.hub.loading import is_hub, resize_for
from pacbound.format.models.network import Prior
from pacbound.format.priors import bottleneck, priors
from pacbound.format.priors.weights import Weights, read_weights, stored_name
from pacbound.format.support.errors import InputError


def reopen_task(certificate: Certificate, dataset: Any, data_dir: StrPath | None, model: Any) -> Task:
    _check_model(certificate, model)
    return reload_task(certificate.dataset, dataset, data_dir, resize_for(model, certificate.dataset.format_version))


def _check_model(certificate: Certificate, model: Any) -> None:
    priors.check_name(model)
    if model is None and certificate.prior and not priors.is_built_in(certificate.model):
        raise InputError(
            f"This certificate is for the model {certificate.model}. Nothing that a certificate names is run or "
            "fetched, so name the model yourself with --model."
        )


def reopen_prior(
    certificate: Certificate, data: DatasetInfo, model: Any, prior_weights: StrPath | None, folder: Path | None
) -> Prior:
    """`folder` holds the certificate, and the weights that were saved with it."""
    info = certificate.prior
    _check_preparation(certificate)
    _check_model(certificate, model)
    if info is None:
        if model not in (None, certificate.model) or prior_weights:
            raise InputError(
                f"This certificate is for the built-in {certificate.model}, so it takes no model or weights."
            )
        return Prior()
    if prior_weights and (info.weights_sha256 is None or is_hub(model)):
        raise InputError("This certificate rests on no file of weights. Leave out --prior-weights.")
    model = certificate.model if model is None else model
    if is_hub(model):
        prior = priors.from_hub(
            model, data, info.pretrained_on or "", "none" if info.options.get("classifier") else "head"
        )
    elif info.weights_sha256 is None:
        prior = Prior() if priors.is_built_in(model) else priors.from_scratch(model, data)
    elif info.pretrained_on is None and not data.options.get("prior_fraction"):
        raise InputError("The certificate is damaged: its prior has weights, but neither a source nor a split.")
    else:
        weights = _weights(certificate, stored_name(info.weights_sha256), prior_weights, folder)
        if info.pretrained_on is not None:
            prior = priors.from_weights(model, data, weights, info.pretrained_on, "head")
        elif "bottleneck" in info.options:
            prior = bottleneck.open_prior(model, data, weights, info.options)
        else:
            prior = priors.from_split(model, data, weights, bool(info.options.get("mirror")), "head")
    # Its shapes and outputs identify a declared model, so its file may have been renamed.
    return replace(prior, name=certificate.model) if ":" in prior.name and ":" in certificate.model else prior


def _check_preparation(certificate: Certificate) -> None:
    """How the data is read follows from the model and the setting. As a free choice it would have to be paid for."""
    data = certificate.dataset
    squeezed = data.format_version == 1 and is_hub(certificate.model) and data.kind == "images"
    side = format1.IMAGE_SIDE if squeezed else None
    unscaled = data.input_dtype == "float32" and data.preparation is None
    if (data.preparation or {}).get("image_side") != side or (unscaled and certificate.setting != "transfer"):
        raise InputError("The certificate is damaged: its data is not prepared as its model and setting require.")


def _weights(certificate: Certificate, name: str, given: StrPath | None, folder: Path | None) -> Weights:
    if given:
        return read_weights(given)
    # What `compute` and `load` return carries its prior with it.
    if held := getattr(certificate, "_weights", None):
        return held
    if not (folder and (folder / name).exists()):
        raise InputError(f"The prior's weights are not beside the certificate as {name}. Give --prior-weights.")
    return read_weights(folder / name)
