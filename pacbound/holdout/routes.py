"""Which way to a certificate the options ask for. Every candidate's share of delta is fixed before it is counted.

A column of answers needs no torch, so whatever runs or fits a model is imported by the route that does.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from pacbound.certified import Certified
from pacbound.certifying import Counted, certify, guarded
from pacbound.format import evaluation
from pacbound.format.data.class_names import label_text
from pacbound.format.finished.answers import ReadingColumns
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.holdout.claims import claims_for
from pacbound.holdout.finished import has_scores, open_finished
from pacbound.holdout.options import DISAGREEMENT_SHARE, NO_GROUPS, CertifyOptions
from pacbound.holdout.thresholds import best_threshold
from pacbound.listening import quietly
from pacbound.reporting.statements import unmet
from pacbound.settings import flag, refuse_first
from pacbound.training.case import Case
from pacbound.training.encoding import encode_unchanged

# Beside a fitted model, compression on all the rows gets this much.
_SLIVER = 0.01


def run(options: CertifyOptions) -> Certified:
    began = time.perf_counter()
    models, unfitted = _opened(options) if options.models else ([], False)
    _check(options, len(models), unfitted)
    compared = models[0] if options.unlabelled is not None else None
    with _isolated(options):
        if compared or not (models or options.prediction or options.score):
            candidates = _from_data(options, 1 - DISAGREEMENT_SHARE if compared else 1)
        else:
            candidates = _finished(models, options, unfitted)
        best = min(candidates, key=lambda each: (len(unmet(each.certificate)), each.certificate.bound))
        guarded(best)
        if compared:
            from pacbound.holdout.disagreement import with_disagreement

            best = with_disagreement(best, compared, options)
    certificate = best.certificate.model_copy(update={"seconds": round(time.perf_counter() - began, 2)})
    return Certified.of(certificate, best.experiment.prior, compared=compared)


def _opened(options: CertifyOptions) -> tuple[list[Any], bool]:
    """The models, and whether they are yet to be fitted."""
    from pacbound.format.finished.asking import Asking
    from pacbound.holdout.estimators import is_unfitted

    models = [Asking(model, options.by) for model in options.models]
    if len(states := {is_unfitted(each.model, options.vouched) for each in models}) > 1:
        raise InputError("Some of the models are trained and some are not. Give only one kind.")
    return models, True in states


def _isolated(options: CertifyOptions) -> AbstractContextManager[None]:
    if (options.prediction or options.score) and options.device in ("auto", "cpu"):
        return nullcontext()
    from pacbound.training.runtime.isolation import isolated

    return isolated(evaluation.choose_device(options.device))


def _finished(models: list[Any], options: CertifyOptions, unfitted: bool) -> Iterator[Counted]:
    positive = None if options.positive is None else label_text(options.positive)
    columns = [ReadingColumns(name, options.score, positive) for name in options.prediction or (None,)]
    candidates: Sequence[Any] = models or columns
    for index, asking in enumerate(candidates):
        if unfitted:
            from pacbound.holdout.estimators import fit_estimator

            asking, options = fit_estimator(models[index].model, options)
        experiment, picks = open_finished(asking, options, index), options.pick_threshold or bool(options.score)
        if picks and not has_scores(experiment.task):
            raise InputError(f"--pick-threshold needs scores, and {asking.name} gives only its answers.")
        yield _held_out(experiment, options, 1 / len(candidates), picks or (unfitted and has_scores(experiment.task)))


def _from_data(options: CertifyOptions, share: float) -> Iterator[Counted]:
    from pacbound.format.priors.named import Named
    from pacbound.holdout.fitting import open_fitted
    from pacbound.pipeline import compress
    from pacbound.preparation import open_experiment, open_task
    from pacbound.training.runtime.checkpoints import Checkpoints
    from pacbound.training.search.completing import complete

    experiment, whole = open_fitted(options)
    named = isinstance(getattr(experiment.prior, "backbone", None), Named) and not options.class_weight
    # A backbone that was chosen by looking at the split may not be certified on that split's rows at a large share.
    named &= options.backbone is not None
    # Compression cannot weight classes or move a threshold, and reads no tokens.
    compressed = not (options.class_weight or options.require or experiment.task.info.input_dtype == "int64")
    each = share * (1 - _SLIVER * compressed) / (1 + named)
    yield _held_out(experiment, options, each, picks=True)
    if not (named or compressed):
        return
    try:
        with quietly():
            experiment = _asked(open_experiment(open_task(whole), whole, Checkpoints()), options)
            found = [_held_out(experiment, options, each, picks=True)] if named and experiment.prior.complete else []
            if compressed:
                found.append(compress(experiment, complete(experiment, whole.plan()), share * _SLIVER))
    except InputError as error:
        log.debug("All the rows cannot be certified: %s", error)
    else:
        yield from found


def _held_out(experiment: Case, options: CertifyOptions, share: float, picks: bool) -> Counted:
    experiment = _asked(experiment, options)
    picks = picks and options.positive is not None and bool(options.require.keys() - {"error"})
    return certify(
        best_threshold(experiment, share) if picks else encode_unchanged(experiment.opening), experiment, share
    )


def _asked[C: Case](experiment: C, options: CertifyOptions) -> C:
    return replace(
        experiment,
        claims=() if "loss" in experiment.task.info.options else claims_for(experiment.task, options),
        required=options.require,
    )


def _check(options: CertifyOptions, models: int, unfitted: bool) -> None:
    columns, compared = bool(options.prediction or options.score), options.unlabelled is not None
    finished, vouched = columns or (models > 0 and not unfitted), options.vouched
    rates = options.positive is not None or options.each_class or options.by
    conflicts = [
        *options.loss_conflicts(),
        (options.loss == "bits-per-token", "Bound a finished language model with `compute --tune none`."),
        *(
            (
                options.loss not in (None, "zero-one") and getattr(options, name) not in (None, False, {}),
                f"{flag(name)} is for the rate of errors.",
            )
            for name in (
                "require",
                "each_class",
                "by",
                "class_weight",
                *["positive"] * (options.for_numbers or not options.score),
            )
        ),
        (options.loss not in (None, "zero-one") and compared, "--unlabelled is for the rate of errors."),
        (models and columns, "Give either --model, or its answers with --prediction."),
        ("dataset" not in options.model_fields_set and (models or columns), "Name the examples with --dataset."),
        (
            finished and not (vouched or compared),
            "A bound on rows that the model has seen is false. So either name its training data with --trained-on, "
            "which is checked for these rows, or state with --fresh that it never saw them.",
        ),
        (vouched and not finished, "--fresh and --trained-on are for a model that is already trained."),
        (compared and (models != 1 or unfitted), "--unlabelled needs one --model that is already trained."),
        (
            compared and vouched,
            "With --unlabelled, --dataset is the model's training data. Leave out --fresh and --trained-on.",
        ),
        (compared and options.group is not None, NO_GROUPS),
        (
            compared and rates,
            "With --unlabelled only the error can be bounded. Leave out --positive, --each-class and --by.",
        ),
        (
            options.require.keys() - {"error"} and options.positive is None,
            "--require needs a class, named with --positive.",
        ),
        (options.score and options.positive is None, "--score needs its class, named with --positive."),
        (options.score and len(options.prediction) > 1, "--score goes with one --prediction."),
        (
            options.pick_threshold and not options.require.keys() - {"error"},
            "--pick-threshold needs a rate to --require.",
        ),
        (
            (options.shuffle_labels or options.shuffle_pixels) and (models or columns),
            "--shuffle-labels and --shuffle-pixels are for a model that pacbound fits.",
        ),
        *(
            (getattr(options, name) and finished and not compared, f"{flag(name)} is for a model that pacbound fits.")
            for name in ("prior_fraction", "class_weight", "backbone")
        ),
    ]
    refuse_first(conflicts)
