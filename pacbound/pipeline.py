"""From an experiment to a certificate."""

import time
from collections.abc import Iterator
from contextlib import nullcontext

from pacbound.certifying import Counted, certify
from pacbound.format.certificate import Certificate
from pacbound.format.priors.bottleneck import Bottleneck
from pacbound.format.support.errors import users_code
from pacbound.guards.refutation import check_against_test_errors
from pacbound.training.encoding import encode_unchanged
from pacbound.training.experiment import Experiment
from pacbound.training.options import Plan
from pacbound.training.quantizers.base import train_quantized
from pacbound.training.relabelling import table_message
from pacbound.training.search.completing import complete


def compress(experiment: Experiment, plan: Plan) -> Counted:
    """Algorithm 9 of Lotfi et al. (2022): train in a subspace, quantize, encode, and certify what decodes."""
    subspace = experiment.problem(plan.subspace)
    coordinates = subspace.train(plan.training)
    quantized = train_quantized(subspace, coordinates, plan.quantizing).quantized
    return certify(subspace.encode(quantized), experiment, plan.described())


def compute(experiment: Experiment, plan: Plan) -> Certificate:
    """The tightest of the messages that the prior allows, unless a guard withholds it."""
    began = time.perf_counter()
    with users_code("Running the model") if experiment.declares_model else nullcontext():
        best = min(_candidates(experiment, plan), key=lambda counted: counted.certificate.bound)
    if experiment.task.test and best.test_wrong is not None:
        check_against_test_errors(best.certificate, experiment.task.test.y, best.test_wrong)
    experiment.dependence.check(best.certificate, best.wrong)
    return best.certificate.model_copy(update={"seconds": round(time.perf_counter() - began, 2)})


def _candidates(experiment: Experiment, plan: Plan) -> Iterator[Counted]:
    prior, tune = experiment.prior, plan.subspace.tune
    if prior.complete:
        yield (unchanged := certify(encode_unchanged(experiment.opening), experiment))
        # Tuning starts from the prior's own last layer if that was made for these classes, as few errors show.
        errs_little = unchanged.certificate.train_error < experiment.task.info.majority_error / 2
        if prior.setting == "data-dependent" or (errs_little and tune in ("all", "norm")):
            plan = plan.but(model_options={"kept": 1})
    if isinstance(prior, Bottleneck):
        yield certify(table_message(experiment), experiment)
    elif tune != "none":
        yield compress(experiment, complete(experiment, plan))
