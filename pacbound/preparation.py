"""From settings to an experiment: the data, the prior with its guards, and the teacher."""

from pacbound.conflicts import check_settings
from pacbound.datasets import load_task
from pacbound.format import evaluation
from pacbound.format.data.images.decoding import MAX_FITTED_SIDE
from pacbound.format.data.task import Task
from pacbound.format.priors import PRIORS
from pacbound.format.priors.base import Prior
from pacbound.format.priors.fitted import Fitted
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.format.versions import LATEST, Format
from pacbound.guards import dependence, leaks
from pacbound.priors.making import architecture_of, make_prior
from pacbound.priors.options import PriorOptions
from pacbound.priors.pretrained import check_weights
from pacbound.settings import Settings, flag
from pacbound.training.experiment import Experiment
from pacbound.training.features import Features, StoredFeatures
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.training.teacher import soft_targets

_FOR_SUBSPACES = ("tune", "dim", "quantizer", "levels", "step", "epochs", "quant_epochs", "teacher")


def open_task(settings: Settings, rules: Format = LATEST) -> Task:
    """Only a sweep that goes on in an earlier release's folder asks for other `rules`."""
    check_settings(settings)
    prior = settings.only(PriorOptions)
    task = load_task(settings, PRIORS[prior.kind].request(prior.reader, rules))
    shrunk = task.info.kind == "images" and max(task.info.input_shape) >= MAX_FITTED_SIDE
    if prior.kind == "weights" and prior.tune == "none" and (task.info.kind == "table" or shrunk):
        raise InputError(
            f"--tune none certifies a model as it is deployed, but {task.info.name} would be scaled or resized first. "
            "Give the model's own inputs as arrays, or in an .npz file."
        )
    dependence.refuse_many_repeats(task)
    return task


def open_experiment(task: Task, settings: Settings, checkpoints: Checkpoints) -> Experiment:
    device, options = distributed.join(evaluation.choose_device(settings.device)), settings.only(PriorOptions)
    # One rank's prior split would otherwise hold examples that another certifies.
    if not distributed.agreed(task.info.model_dump(exclude={"name"})):
        raise InputError("The ranks were given different data, or the same in another order. Give all the same.")
    if options.bottleneck and (
        unused := [flag(name) for name in _FOR_SUBSPACES if getattr(settings, name) is not None]
    ):
        log.warning(f"With --bottleneck the message is a table, which makes no use of {', '.join(unused)}.")
    prior, features = make_prior(task, options, device, checkpoints), StoredFeatures(device)
    return Experiment(
        task,
        prior,
        settings.delta,
        architecture_of(prior),
        features,
        checkpoints,
        task.train,
        soft_targets(task, settings.teacher, settings.model, device),
        leak_check=check_weights(task, prior, options, features)
        if options.is_transfer
        else _leak_check(task, prior, features),
    )


def _leak_check(task: Task, prior: Prior, features: Features) -> str | None:
    backbone = prior.backbone if isinstance(prior, Fitted) else None
    return leaks.check_against_test_data(task, backbone, backbone.stem_at(0), features) if backbone else None
