"""From options to a prior of their kind."""

from collections.abc import Callable

import torch

from pacbound.format.data.task import Task
from pacbound.format.layers.scoring import NextToken
from pacbound.format.names import display_name
from pacbound.format.priors import user
from pacbound.format.priors.architecture import Architecture
from pacbound.format.priors.base import Prior, Seeded
from pacbound.format.priors.language import OwnCausal, Tokenized
from pacbound.format.priors.trained import Tunable
from pacbound.format.support.errors import users_code
from pacbound.format.support.modules import copy_of
from pacbound.format.support.progress import log
from pacbound.guards import audit, tracing
from pacbound.priors import bottleneck, fitted, pretrained, split
from pacbound.priors.options import PriorOptions
from pacbound.training.runtime.checkpoints import Checkpoints


def make_prior(task: Task, options: PriorOptions, device: torch.device, checkpoints: Checkpoints) -> Prior:
    prior = _MAKERS[options.kind](task, options, device, checkpoints)
    prior.projector = options.own_projector
    return prior


def _from_scratch(task: Task, options: PriorOptions, *_: object) -> Prior:
    prior, name = Architecture(task.info, options.model), display_name(options.model)
    if count := prior.replaced_batch_norms:
        log.warning(f"{count} BatchNorm layers became GroupNorm, since their statistics would carry data uncounted.")
    audit.check_blank_model(copy_of(prior.module), task.info)
    log.warning(f"Every weight of {name} is drawn again from the seed: whatever it had learned is not kept.")
    return prior


def _own_causal(task: Task, options: PriorOptions, *_: object) -> Prior:
    prior = OwnCausal(task.info, options.reader)
    audit.check_blank_model(copy_of(prior.module), prior.plain)
    with users_code("Running the model"):
        NextToken(prior.module).refuse_looking_ahead(task.train.x, torch.device("cpu"))
    return prior


_MAKERS: dict[str, Callable[..., Prior]] = {
    "seeded": lambda task, *_: Seeded(task.info),
    "architecture": _from_scratch,
    "weights": pretrained.from_weights,
    "hub": pretrained.from_hub,
    "split": split.train_prior,
    "fitted": fitted.fit_prior,
    "bottleneck": bottleneck.train_prior,
    "tokenizer": lambda task, options, *_: Tokenized(task.info, options.reader),
    "causal": _own_causal,
    "causal-hub": pretrained.causal_from_hub,
}


def architecture_of(prior: Prior) -> str:
    """Tells apart the code of priors whose weights have the same shapes, for sweeps and checkpoints."""
    own, inputs = isinstance(prior, Architecture | Tunable | OwnCausal), getattr(prior, "plain", prior.data)
    model = tracing.fingerprint(prior.module, user.probe(inputs)) if own else ""  # type: ignore[attr-defined]
    return model + ("" if prior.projector is None else tracing.projector_fingerprint(prior.projector))
