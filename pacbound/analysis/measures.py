"""The sections of an analysis, each from a subject."""

import statistics

from torch import nn

from pacbound.analysis import cushions, rademacher, theorem
from pacbound.analysis.chain import Chain
from pacbound.analysis.discrete_diagnostics import diagnose, has_bottleneck
from pacbound.analysis.options import AnalysisOptions
from pacbound.analysis.records import Analysis, NetworkMeasures, Rademacher, Sensitivity
from pacbound.analysis.subject import Subject
from pacbound.format import evaluation
from pacbound.format.data.task import Examples
from pacbound.format.support.errors import InputError

# Smoothness takes 1 / delta draws of noise.
_SMALLEST_DELTA = 0.01


def analyze_network(subject: Subject, options: AnalysisOptions) -> Analysis:
    if has_bottleneck(subject.classifier):
        # No Jacobian passes through a bottleneck, so the other measures have no meaning here.
        found = diagnose(subject.classifier.cpu(), subject.task, subject.delta, options.constants)
        return Analysis(**subject.heading(options.examples), discrete=found)
    if options.constants:
        raise InputError("--constants is for a model with a discrete bottleneck, and this one has none.")
    sample = subject.sample(subject.task.train, options.examples)
    return Analysis(
        **subject.heading(options.examples),
        sensitivity=_sensitivity(subject, sample, options),
        rademacher=_rademacher(subject, sample, options),
    )


def _sensitivity(subject: Subject, sample: Examples, options: AnalysisOptions) -> Sensitivity:
    device, delta = subject.device, max(subject.delta, _SMALLEST_DELTA)
    sampling = cushions.Sampling(options.probes, options.noise, delta, options.seed)

    def measure(body: nn.Module, stage: str) -> NetworkMeasures:
        with evaluation.exact():
            chain = Chain(body.to(device), evaluation.as_input(sample.x[:8], device))
        values = cushions.measure(chain, sample, sampling, device, stage)
        return theorem.summarise(chain.layers, values, len(subject.task.train), options.zeta, options.gamma)

    return Sensitivity(
        noise=options.noise,
        delta=delta,
        probes=options.probes,
        trained=measure(subject.classifier.body, "Measuring the network"),
        initial=measure(subject.initial_body(), "Measuring its initialisation"),
    )


def _rademacher(subject: Subject, sample: Examples, options: AnalysisOptions) -> Rademacher | None:
    """Only a message defines a class to count, and only a subspace one to fit in."""
    if not (claim := subject.certificate):
        return None
    device, bits, fits = subject.device, claim.message.bits, []
    if options.sign_draws and (subspace := subject.subspace()):
        subspace = subspace.for_training().to(device)
        fits = [rademacher.fit_signs(subspace, sample, options.seed, i, device) for i in range(options.sign_draws)]
    error = float(evaluation.predict(subject.classifier.body.to(device), sample.x, device).wrong(sample.y).mean())
    return Rademacher(
        fits=tuple(fits),
        sample=rademacher.complexity(bits, len(sample), error, claim.delta, statistics.mean(fits) if fits else None),
        whole=rademacher.complexity(bits, claim.n, claim.train_error, claim.delta),
    )
