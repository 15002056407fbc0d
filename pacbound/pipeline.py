"""Algorithm 9 of Lotfi et al. (2022): train in a subspace, quantize, encode, and certify what decodes."""

import time
from contextlib import nullcontext
from dataclasses import replace

from pacbound.format.certificate import Certificate
from pacbound.format.messages.message import NOTHING, Header, encode
from pacbound.format.priors.user import users_code
from pacbound.guards.refutation import check_against_test_errors
from pacbound.priors import bottleneck
from pacbound.settings import Settings
from pacbound.training import search
from pacbound.training.experiment import Experiment
from pacbound.training.network.coordinates import train_in_subspace
from pacbound.training.quantizers.base import train_quantized
from pacbound.verifier import Counted, certify


def compute(experiment: Experiment, settings: Settings) -> Certificate:
    """The tighter of a trained message and, where the prior is a classifier already, the prior unchanged."""
    began = time.perf_counter()
    with users_code("Running the model") if experiment.prior.build else nullcontext():
        best = min(_candidates(experiment, settings), key=lambda counted: counted.certificate.bound)
    if experiment.task.test and best.test_wrong is not None:
        check_against_test_errors(best.certificate, experiment.task.test.y, best.test_wrong)
    experiment.dependence.check(best.certificate, best.wrong)
    return best.certificate.model_copy(update={"seconds": round(time.perf_counter() - began, 2)})


def _candidates(experiment: Experiment, settings: Settings) -> list[Counted]:
    candidates = [_certified(_unchanged(experiment), experiment, settings)] if experiment.prior.complete else []
    if settings.bottleneck:
        candidates.append(_certified(bottleneck.table_message(experiment, settings), experiment, settings))
    elif experiment.prior.trainable:
        experiment = (
            experiment.keeping_a_good_last_layer(candidates[0].certificate.train_error) if candidates else experiment
        )
        candidates.append(_trained(experiment, search.complete(experiment, settings)))
    return candidates


def _trained(experiment: Experiment, settings: Settings) -> Counted:
    problem = experiment.problem(settings)
    coordinates = train_in_subspace(problem, settings, experiment.checkpoints)
    rounded = train_quantized(problem, coordinates, settings, experiment.checkpoints)
    counted = _certified(encode(problem.subspace.header, rounded.quantized), experiment, settings)
    return replace(counted, certificate=counted.certificate.model_copy(update={"training": search.describe(settings)}))


def _unchanged(experiment: Experiment) -> str:
    return encode(Header(prior_index=experiment.prior.prior_index, facts=experiment.task.facts), NOTHING)


def _certified(message: str, experiment: Experiment, settings: Settings) -> Counted:
    return certify(message, experiment.task, experiment.prior, settings.delta, experiment.features)
