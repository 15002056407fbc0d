"""Algorithm 9 of Lotfi et al. (2022): train in a subspace, quantize, encode, and certify what decodes."""

import time
from dataclasses import replace

from pacbound import search
from pacbound.core.certificate import Certificate
from pacbound.core.message import NOTHING, Spec, encode
from pacbound.settings import Settings
from pacbound.training import cells
from pacbound.training.coordinates import train_in_subspace
from pacbound.training.quantizers import train_quantized
from pacbound.training.workbench import Workbench
from pacbound.verifier import certify


def compute(bench: Workbench, settings: Settings) -> Certificate:
    """The tighter of a trained message and, where the prior is a classifier already, the prior unchanged."""
    began = time.perf_counter()
    candidates = [_unchanged(bench, settings)] if bench.prior.complete else []
    if settings.bottleneck:
        message = cells.table_message(bench, settings)
        candidates.append(certify(message, bench.task, bench.prior, settings.delta, bench.features))
    elif bench.prior.trainable:
        if (
            candidates
            and candidates[0].train_error < bench.task.info.majority_error / 2
            and bench.prior.options["tune"]
        ):
            # Its last layer is for these classes, so it is worth keeping. The message says so.
            bench = replace(bench, prior=replace(bench.prior, options=bench.prior.options | {"kept": 1}))
        candidates.append(_trained(bench, search.complete(bench, settings)))
    best = min(candidates, key=lambda certificate: certificate.bound)
    return best.model_copy(update={"seconds": round(time.perf_counter() - began, 2)})


def _trained(bench: Workbench, settings: Settings) -> Certificate:
    problem = bench.problem(settings)
    coordinates = train_in_subspace(problem, settings, bench.checkpoints)
    rounded = train_quantized(problem, coordinates, settings, bench.checkpoints)
    message = encode(problem.subspace.spec, rounded.quantized)
    certificate = certify(message, bench.task, bench.prior, settings.delta, bench.features)
    return certificate.model_copy(update={"training": search.describe(settings)})


def _unchanged(bench: Workbench, settings: Settings) -> Certificate:
    message = encode(Spec(alternative=bench.prior.alternative, charged=bench.task.charged), NOTHING)
    return certify(message, bench.task, bench.prior, settings.delta, bench.features)
