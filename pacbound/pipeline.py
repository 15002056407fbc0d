"""Algorithm 9 of Lotfi et al. (2022): train in a subspace, quantize, encode, and certify what decodes."""

import time
from contextlib import nullcontext
from dataclasses import replace

from pacbound import search
from pacbound.core.certificate import Certificate
from pacbound.core.message import NOTHING, Spec, encode
from pacbound.guards.refutation import check_against_test_errors
from pacbound.models.user import users_code
from pacbound.settings import Settings
from pacbound.training import cells
from pacbound.training.coordinates import train_in_subspace
from pacbound.training.quantizers import train_quantized
from pacbound.training.workbench import Workbench
from pacbound.verifier import Counted, certify


def compute(bench: Workbench, settings: Settings) -> Certificate:
    """The tighter of a trained message and, where the prior is a classifier already, the prior unchanged."""
    began = time.perf_counter()
    with users_code("Running the model") if bench.prior.build else nullcontext():
        best = min(_candidates(bench, settings), key=lambda counted: counted.certificate.bound)
    if bench.task.test and best.test_wrong is not None:
        check_against_test_errors(best.certificate, bench.task.test.y, best.test_wrong)
    bench.dependence.check(best.certificate, best.wrong)
    return best.certificate.model_copy(update={"seconds": round(time.perf_counter() - began, 2)})


def _candidates(bench: Workbench, settings: Settings) -> list[Counted]:
    candidates = [_certified(_unchanged(bench), bench, settings)] if bench.prior.complete else []
    if settings.bottleneck:
        candidates.append(_certified(cells.table_message(bench, settings), bench, settings))
    elif bench.prior.trainable:
        bench = bench.keeping_a_good_last_layer(candidates[0].certificate.train_error) if candidates else bench
        candidates.append(_trained(bench, search.complete(bench, settings)))
    return candidates


def _trained(bench: Workbench, settings: Settings) -> Counted:
    problem = bench.problem(settings)
    coordinates = train_in_subspace(problem, settings, bench.checkpoints)
    rounded = train_quantized(problem, coordinates, settings, bench.checkpoints)
    counted = _certified(encode(problem.subspace.spec, rounded.quantized), bench, settings)
    return replace(counted, certificate=counted.certificate.model_copy(update={"training": search.describe(settings)}))


def _unchanged(bench: Workbench) -> str:
    return encode(Spec(alternative=bench.prior.alternative, charged=bench.task.charged), NOTHING)


def _certified(message: str, bench: Workbench, settings: Settings) -> Counted:
    return certify(message, bench.task, bench.prior, settings.delta, bench.features)
