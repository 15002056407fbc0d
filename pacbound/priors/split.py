"""A data-dependent prior. Of the task, only the prior split and the schema that was fitted on it are used."""

from typing import Any

import torch
from torch import nn

from pacbound.format.data.task import Task
from pacbound.format.names import is_built_in
from pacbound.format.priors import user
from pacbound.format.priors.base import Prior
from pacbound.format.priors.ordinary import split_architecture
from pacbound.format.priors.seeding import reseed
from pacbound.format.priors.trained import SplitTrained
from pacbound.format.priors.weights import weights_of
from pacbound.format.support.errors import users_code
from pacbound.guards import audit
from pacbound.priors.fitting import mirror_is_harmless, train_weights
from pacbound.priors.options import PriorOptions
from pacbound.priors.weighting import class_weights
from pacbound.training.effort import EFFORTS
from pacbound.training.runtime.checkpoints import Checkpoints


def train_prior(task: Task, options: PriorOptions, device: torch.device, checkpoints: Checkpoints) -> Prior:
    model, network, mirror = train_network(task, options, device, checkpoints)
    return SplitTrained(task.info, model, weights_of(network), mirror)


def train_network(
    task: Task, options: PriorOptions, device: torch.device, checkpoints: Checkpoints
) -> tuple[Any, nn.Module, bool]:
    """The model, its trained network, and whether that was trained on mirror images too."""
    split, data, seed = task.prior, task.info, options.seed
    assert split is not None
    model = options.model or ("cnn" if len(data.input_shape) == 3 else "mlp")
    network = split_architecture(model, data, seed)
    if not is_built_in(model):
        audit.check_blank_model(reseed(network, seed), data)
    logits, epochs = user.with_logits(network, data), options.prior_epochs or EFFORTS[options.effort].prior_epochs
    weights = class_weights(options.class_weight, data.classes, split.y) if options.class_weight else None
    with users_code("Training the prior"):
        mirror = mirror_is_harmless(logits, split, seed, device, checkpoints)
        train_weights(logits, split, epochs, seed, device, checkpoints, mirror=mirror, weights=weights)
    return model, network, mirror
