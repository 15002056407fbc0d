"""A model that is already trained, and the checks that it has not seen the examples."""

from dataclasses import replace
from typing import Any

import numpy as np

from pacbound.datasets import load_task
from pacbound.format.data.source import Form
from pacbound.format.data.task import Examples, Task
from pacbound.format.finished.answers import ReadingColumns
from pacbound.format.finished.source import AnswerSchema
from pacbound.format.loss_groups import OF_CHANCES
from pacbound.format.priors.finished import AnswerColumns, Deployed, Finished
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.versions import LATEST
from pacbound.guards.dependence import refuse_many_repeats
from pacbound.guards.finding import has_features
from pacbound.holdout.inspecting import as_inputs
from pacbound.holdout.options import CertifyOptions
from pacbound.holdout.trained_on import refuse_overlap
from pacbound.settings import given
from pacbound.training.case import Case


def open_finished(asking: Any, options: CertifyOptions, index: int = 0) -> Case:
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
    if options.loss in OF_CHANCES and not has_scores(task):
        raise InputError(f"--loss {options.loss} needs scores, and {asking.name} gives only its answers.")
    source: Any = task.source
    hidden = asking.columns(source.inner) if columns else []
    inputs, notes = as_inputs(task, hidden, options.by), {}
    refuse_many_repeats(inputs)
    if columns:
        notes = given({name: getattr(asking, name) for name in ("prediction", "score", "positive")})
    else:
        from pacbound.holdout.checking import check_model

        check_model(asking, task.source, Form.of(task.info).read(AnswerSchema), task.rows, task.train.x)
    if options.trained_on is not None:
        inputs, notes["trained_on"] = refuse_overlap(inputs, options, hidden)
    elif options.prior_fraction:
        inputs = _with_split(inputs, task, options)
    prior = (AnswerColumns if columns else Finished)(task.info, deployed, notes)
    return Case(task, prior, options.delta, prior_index=index, inputs=inputs)


def has_scores(task: Task) -> bool:
    """It is a fact about the model, which any one example shows."""
    return bool((np.split(task.train.x[0], 2)[1] > -100).sum() > 1)


def _with_split(inputs: Task, task: Task, options: CertifyOptions) -> Task:
    from pacbound.holdout.estimators import training_split

    assert task.prior
    if not has_features(inputs):
        return inputs
    left_out = training_split(task.source, options)
    if np.isin(left_out, task.rows).any():
        raise AssertionError("The estimator was fitted on a certified row.")
    return replace(inputs, prior=Examples(inputs.source.prepare(Form.of(inputs.info), left_out), task.prior.y))
