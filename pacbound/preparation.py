"""From settings to an experiment: the data, the prior with its guards, and the teacher."""

from dataclasses import replace
from pathlib import Path

import torch

from pacbound.format import evaluation
from pacbound.format.certificate import FORMAT, DatasetInfo, Format
from pacbound.format.data.images.decoding import MAX_FITTED_SIDE
from pacbound.format.data.loading import load_task
from pacbound.format.data.source import Request
from pacbound.format.data.task import Task
from pacbound.format.hub import format1
from pacbound.format.hub.loading import is_hub, published_source, reads_text, resize_for
from pacbound.format.messages.message import Header
from pacbound.format.models.network import Prior
from pacbound.format.priors import priors, user
from pacbound.format.priors.batch_statistics import refuse_batch_dependence
from pacbound.format.priors.weights import read_weights, weights_of
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.guards import audit, dependence, leaks
from pacbound.priors import bottleneck, split
from pacbound.settings import Settings, flag
from pacbound.training.experiment import Experiment
from pacbound.training.features import StoredFeatures
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.training.teacher import soft_targets


def is_transfer(settings: Settings) -> bool:
    return is_hub(settings.model) or settings.prior_weights is not None or settings.pretrained_on is not None


def check_settings(settings: Settings) -> None:
    """Refuse options that contradict each other, before anything is read."""
    model, transfer = settings.model, is_transfer(settings)
    priors.check_name(model)
    from_hub, with_prior = is_hub(model), transfer or settings.prior_fraction is not None
    conflicts = [
        (transfer and model is None, "Pretrained weights need the --model that they belong to."),
        (
            transfer and settings.prior_fraction,
            "--prior-fraction trains its own prior, so it takes no pretrained weights.",
        ),
        (
            str(model).startswith("timm:") and transfer and not from_hub and not settings.prior_weights,
            f"{model} is an architecture alone. Name its weights with their tag, as in timm:resnet18.a1_in1k.",
        ),
        (from_hub and settings.prior_weights, f"{model} brings its own weights. Leave out --prior-weights."),
        (
            settings.pretrained_on is not None and priors.is_built_in(model) and not settings.prior_weights,
            "--pretrained-on describes weights, and a built-in model has none. Give them with --prior-weights.",
        ),
        (
            settings.resolution and (not from_hub or settings.tune == "none"),
            "--resolution is for tuning hf: and timm: models.",
        ),
        (isinstance(settings.teacher, Path) and model is None, "--teacher holds weights for a --model. Name that too."),
        (
            settings.bottleneck and not settings.prior_fraction,
            "--bottleneck is fitted on a prior split. Give --prior-fraction.",
        ),
        *(
            (not allowed and getattr(settings, name), f"{flag(name)} needs {needed}.")
            for name, allowed, needed in (
                ("tune", with_prior, "a prior: pretrained weights with --pretrained-on, or --prior-fraction"),
                ("prior_epochs", settings.prior_fraction, "--prior-fraction"),
            )
        ),
    ]
    for found, reason in conflicts:
        if found:
            raise InputError(reason)
    if transfer and not _source(settings):
        raise InputError(
            "Weights that have seen the certified examples give a false bound, so name the data that these were "
            f"trained on with --pretrained-on. {leaks.WAY_OUT}"
        )
    evaluation.choose_device(settings.device)


def open_task(settings: Settings, version: Format = FORMAT) -> Task:
    """Only a sweep that goes on in an earlier release's folder asks for another `version`."""
    check_settings(settings)
    task = _load(settings, version)
    dependence.refuse_many_repeats(task)
    return task


def _load(settings: Settings, version: Format) -> Task:
    if is_hub(settings.model):
        text, resize = reads_text(settings.model), resize_for(settings.model, version)
        side = format1.IMAGE_SIDE if version == 1 else None
        return load_task(settings, Request(text=text, resize=resize, image_side=side, version=version, rescale=False))
    task = load_task(settings, Request(version=version, rescale=not is_transfer(settings)))
    shrunk = task.info.kind == "images" and max(task.info.input_shape) >= MAX_FITTED_SIDE
    if is_transfer(settings) and settings.tune == "none" and (task.info.kind == "table" or shrunk):
        raise InputError(
            f"--tune none certifies a model as it is deployed, but {task.info.name} would be scaled or resized first. "
            "Give the model's own inputs as arrays, or in an .npz file."
        )
    return task


def open_experiment(task: Task, settings: Settings, checkpoints: Checkpoints) -> Experiment:
    device = distributed.join(evaluation.choose_device(settings.device))
    # One rank's prior split would otherwise hold examples that another certifies.
    if not distributed.agreed(task.info.model_dump(exclude={"name"})):
        raise InputError("The ranks were given different data, or the same in another order. Give all the same.")
    if settings.bottleneck:
        prior = bottleneck.train_prior(task, settings, device, checkpoints)
    elif task.prior is not None:
        prior = split.train_prior(task, settings, device, checkpoints)
    elif is_transfer(settings):
        prior = _pretrained_prior(task.info, settings)
    elif settings.model is None or priors.is_built_in(settings.model):
        prior = Prior()
    else:
        prior = priors.from_scratch(settings.model, task.info)
        assert prior.build
        audit.check_blank_model(prior.build(Header(dim=1)).body, task.info)
        log.warning(f"Every weight of {prior.name} is drawn again from the seed: whatever it had learned is not kept.")
    experiment = Experiment(
        task, prior, StoredFeatures(device), checkpoints, task.train, soft_targets(task, settings, device)
    )
    if prior.setting == "transfer" and prior.info:
        _refuse_a_random_network(task, prior, device)
        info = prior.info.model_copy(update={"leak_check": leaks.check_against_test_data(experiment)})
        experiment.prior = replace(prior, info=info)
    return experiment


def _refuse_a_random_network(task: Task, prior: Prior, device: torch.device) -> None:
    """Features are computed once, so randomness in them would otherwise show only when `verify` failed."""
    assert prior.build
    network = prior.build(Header(dim=1, options=prior.options) if prior.trainable else Header())
    with user.users_code("Running the pretrained network"):
        frozen = (network.stem or network.body).eval().to(device)
        refuse_batch_dependence(frozen, evaluation.as_input(task.train.x[:3], device))


def _source(settings: Settings) -> str | None:
    published = published_source(settings.model) if is_hub(settings.model) else None
    return "; ".join(filter(None, (published, (settings.pretrained_on or "").strip()))) or None


def _pretrained_prior(data: DatasetInfo, settings: Settings) -> Prior:
    source, tune = _source(settings) or "", settings.tune or "head"
    for part in source.split("; "):
        leaks.refuse_named_dataset(part, data)
    if is_hub(settings.model):
        if tune == "none" and data.format_version == 1:
            raise InputError("This folder's format did not use a model's own processor. Choose another --out.")
        return priors.from_hub(settings.model, data, source, tune, settings.resolution or 0)
    file = settings.prior_weights
    weights = read_weights(file) if file else weights_of(user.instantiate(settings.model, data))
    prior = priors.from_weights(settings.model, data, weights, source, tune)
    # Weights that have a file already are not copied beside the certificate.
    return replace(prior, weights=None) if file else prior
