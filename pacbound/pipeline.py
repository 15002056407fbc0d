"""From an experiment to a certificate."""

import time
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np

from pacbound.certifying import Counted, certify, guarded
from pacbound.format.certificate import Certificate
from pacbound.format.data.task import UNKNOWN
from pacbound.format.loss_groups import OF_CHANCES
from pacbound.format.messages.constant import SPARE_SHARE
from pacbound.format.priors.base import Prior
from pacbound.format.priors.bottleneck import Bottleneck
from pacbound.format.priors.fitted import Fitted
from pacbound.format.priors.named import Named
from pacbound.format.support.errors import InputError, users_code
from pacbound.training.encoding import encode_constant, encode_unchanged
from pacbound.training.experiment import Experiment
from pacbound.training.options import Plan
from pacbound.training.quantizers.base import train_quantized
from pacbound.training.relabelling import table_message
from pacbound.training.search.completing import complete


def compress(experiment: Experiment, plan: Plan, share: float) -> Counted:
    """Algorithm 9 of Lotfi et al. (2022): train in a subspace, quantize, encode, and certify what decodes."""
    subspace = experiment.problem(plan.subspace)
    coordinates = subspace.train(plan.training)
    quantized = train_quantized(subspace, coordinates, plan.quantizing)
    return certify(subspace.encode(quantized), experiment, share, plan.described() | coordinates.report)


def compute(experiment: Experiment, plan: Plan, shares: tuple[float, float] | None = None) -> Certificate:
    """The tightest of the messages that the prior allows. `shares` of delta go to plain and to coded ones."""
    began, prior = time.perf_counter(), experiment.prior
    shares = shares or _usual_shares(prior, plan)
    with users_code("Running the model") if experiment.declares_model or prior.projector else nullcontext():
        best = min(_candidates(experiment, plan, *shares), key=lambda counted: counted.certificate.bound)
    return guarded(best).model_copy(update={"seconds": round(time.perf_counter() - began, 2)})


def _usual_shares(prior: Prior, plan: Plan) -> tuple[float, float]:
    if not prior.complete:
        return SPARE_SHARE, 1
    return (0.9, 0.1) if _is_corrected(prior, plan) else (1, 1)


def _is_corrected(prior: Prior, plan: Plan) -> bool:
    return isinstance(prior, Bottleneck) or not (plan.subspace.tune == "none" or isinstance(prior, Fitted))


def _candidates(experiment: Experiment, plan: Plan, plain: float, coded: float) -> Iterator[Counted]:
    task, prior, subspace = experiment.task, experiment.prior, plan.subspace
    # Labels that start above 0 would tell a network's outputs which classes they stand for, and that is not free.
    # A pretrained network's outputs may be probabilities already, which only a rate of errors does not mind.
    misread = prior.kind == "weights" and task.info.options.get("loss") in OF_CHANCES
    if prior.complete and not any(task.facts[:1]) and not misread:
        yield (unchanged := certify(encode_unchanged(experiment.opening), experiment, plain))
        # Tuning starts from the prior's own last layer if that was made for these classes, as few errors show.
        errs_little = unchanged.certificate.train_error < task.info.majority_error / 2
        if prior.setting == "data-dependent" or (errs_little and subspace.tune in ("all", "norm", "lora")):
            plan = plan.but(model_options={"kept": 1})
        if isinstance(prior, Named) and errs_little and subspace.tune != "none" and not subspace.dim:
            yield compress(experiment, complete(experiment, plan.but(model_options={"kept": 1})), coded)
    elif subspace.tune == "none":
        raise InputError(f"The labels start at {task.info.classes[0]}, so list the model's classes with --classes.")
    if isinstance(prior, Bottleneck):
        yield certify(table_message(experiment), experiment, coded)
    elif _is_corrected(prior, plan):
        yield (trained := compress(experiment, complete(experiment, plan), coded))
        if _may_be_constant(experiment, plan) and trained.certificate.bound >= task.info.majority_error:
            commonest = int(np.bincount(task.train.y[task.train.y != UNKNOWN]).argmax())
            yield certify(encode_constant(experiment.opening, commonest), experiment, plain)


def _may_be_constant(experiment: Experiment, plan: Plan) -> bool:
    """Whether the user has left the classifier so open that always giving one answer would do."""
    data, chosen = experiment.task.info, plan.subspace.model or plan.subspace.dim or experiment.prior.projector
    return not (experiment.declares_model or chosen) and data.format.holds_out and "loss" not in data.options
