"""A data-dependent prior. Of the task, only the prior split and the schema that was fitted on it are used."""

from typing import Any

import torch
from torch import nn

from pacbound.format.data.task import Task
from pacbound.format.models.network import Prior
from pacbound.format.priors import priors, user
from pacbound.format.priors.weights import weights_of
from pacbound.guards import audit
from pacbound.priors.fitting import mirror_is_harmless, train_weights
from pacbound.settings import Settings
from pacbound.training.effort import EFFORTS
from pacbound.training.runtime.checkpoints import Checkpoints


def train_prior(task: Task, settings: Settings, device: torch.device, checkpoints: Checkpoints) -> Prior:
    model, network, mirror = train_network(task, settings, device, checkpoints)
    return priors.from_split(model, task.info, weights_of(network), mirror, settings.tune or "head")


def train_network(
    task: Task, settings: Settings, device: torch.device, checkpoints: Checkpoints
) -> tuple[Any, nn.Module, bool]:
    """The model, its trained network, and whether that was trained on mirror images too."""
    split, data, seed = task.prior, task.info, settings.seed
    assert split is not None
    model = settings.model or ("cnn" if len(data.input_shape) == 3 else "mlp")
    network = priors.split_architecture(model, data, seed)
    if not priors.is_built_in(model):
        audit.check_blank_model(priors.blank(network, seed), data)
    logits, epochs = user.with_logits(network, data), settings.prior_epochs or EFFORTS[settings.effort].prior_epochs
    with user.users_code("Training the prior"):
        mirror = mirror_is_harmless(logits, split, seed, device, checkpoints)
        train_weights(logits, split, epochs, seed, device, checkpoints, mirror=mirror)
    return model, network, mirror
