"""Experiments on a model that is already trained, and the checks that it has not seen the examples."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from pacbound.datasets import load_task
from pacbound.format import evaluation
from pacbound.format.data.source import Form
from pacbound.format.data.task import Examples, Task
from pacbound.format.finished.asking import Asking, ReadingColumns
from pacbound.format.finished.source import AnswerSchema
from pacbound.format.priors.finished import AnswerColumns, Deployed, Finished
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError, listing
from pacbound.format.versions import LATEST
from pacbound.guards.dependence import refuse_many_repeats
from pacbound.guards.fitted_on import refuse_fitted_on
from pacbound.holdout.estimators import training_split
from pacbound.holdout.inspecting import as_inputs, has_features
from pacbound.holdout.options import CertifyOptions
from pacbound.holdout.trained_on import refuse_overlap
from pacbound.settings import given
from pacbound.training.experiment import Experiment
from pacbound.training.features import Features
from pacbound.training.runtime.checkpoints import Checkpoints

_ASKED_AGAIN, _LOOKED_AT = 24, 200


def open_finished(asking: Any, options: CertifyOptions, index: int = 0) -> Experiment:
    """`index` is the model's place among the candidates."""
    deployed, columns = Deployed(asking, options.classes, options.loss), isinstance(asking, ReadingColumns)
    task = load_task(options, Finished.request(deployed, LATEST))
    present = np.unique(task.train.y[task.train.y >= 0])
    if task.info.classes and len(present) > 1 and (task.train.x[:, present] < -100).all():
        classes = listing([task.info.classes[at] for at in present])
        raise InputError(
            f"No answer of {asking.name} is one of the classes: {classes}. Spell them alike, or if it answers with "
            "numbers, list the classes in its order with --classes."
        )
    if options.loss in ("brier", "log") and not has_scores(task):
        raise InputError(f"--loss {options.loss} needs scores, and {asking.name} gives only its answers.")
    source: Any = task.source
    hidden = asking.columns(source.inner) if columns else []
    inputs, notes = as_inputs(task, hidden), {}
    refuse_many_repeats(inputs)
    if columns:
        notes = given({name: getattr(asking, name) for name in ("prediction", "score", "positive")})
    else:
        check_model(asking, task.source, Form.of(task.info).read(AnswerSchema), task.rows, task.train.x)
    if options.trained_on is not None:
        inputs, notes["trained_on"] = refuse_overlap(inputs, options, hidden)
    elif options.prior_fraction:
        inputs = _with_split(inputs, task, options)
    prior = (AnswerColumns if columns else Finished)(task.info, deployed, notes)
    cpu = Features(torch.device("cpu"))
    return Experiment(task, prior, "", options.delta, cpu, Checkpoints(), task.train, prior_index=index, inputs=inputs)


def has_scores(task: Task) -> bool:
    """It is a fact about the model, which any one example shows."""
    return bool((np.split(task.train.x[0], 2)[1] > -100).sum() > 1)


def check_model(asking: Asking, source: Any, schema: AnswerSchema, rows: np.ndarray, answers: np.ndarray) -> None:
    """Refuse a model that shows it was fitted on these rows, or whose answer depends on what else it is asked."""
    labels = source.labels[rows] if len(source.labels) else None
    if hasattr(asking.model, "predict") and source.kind != "images":
        refuse_fitted_on(asking.model, asking.as_expected(source.inputs(schema, rows)), labels)
    if isinstance(asking.model, nn.Module) and schema.classes:
        _refuse_probability(asking, source.inputs(schema, rows[:_LOOKED_AT]))
    sample = Stream(0, "asked again").permutation(len(rows))[:_ASKED_AGAIN]
    again = [source.prepare(schema.form(), rows[part]) for part in np.split(sample, [2, 4, 6]) if len(part)]
    before, after = (
        evaluation.predict(nn.Identity(), np.split(each, 2, axis=1)[0], torch.device("cpu"))
        for each in (answers[sample], np.concatenate(again))
    )
    moved = not np.allclose(
        answers[sample, 1], np.concatenate(again)[:, 1], 1e-3, 1e-3 * answers[sample, 1].std(), True
    )
    if ((before.classes != after.classes) & ~before.near_tie).any() if schema.classes else moved:
        raise InputError(
            f"{asking.name} gives another answer when it is asked again among other rows, so it is not one classifier. "
            "Look for randomness, or for scaling or ranking within a batch."
        )


def _with_split(inputs: Task, task: Task, options: CertifyOptions) -> Task:
    assert task.prior
    if not has_features(inputs):
        return inputs
    left_out = training_split(task.source, options)
    if np.isin(left_out, task.rows).any():
        raise AssertionError("The estimator was fitted on a certified row.")
    return replace(inputs, prior=Examples(inputs.source.prepare(Form.of(inputs.info), left_out), task.prior.y))


def _refuse_probability(asking: Asking, inputs: Any) -> None:
    """A single output whose sigmoid cannot be seen would be taken for a logit, and so always for the second class."""
    first, *others = np.asarray(asking(inputs).scores).T
    if len(others) == 1 and not first.any() and ((others[0] >= 0) & (others[0] <= 1)).all():
        raise InputError(
            f"The one output of {asking.name} is always between 0 and 1, but does not come straight from a sigmoid. "
            "Return a logit, or give a function that returns the class."
        )
