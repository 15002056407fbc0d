"""Experiments on a model that is already trained, and the checks that it has not seen the examples."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from pacbound.datasets import load_task
from pacbound.format import evaluation
from pacbound.format.data.arrays import Arrays
from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.data.tables.choosing import choose_column
from pacbound.format.data.tables.columns import TableSchema
from pacbound.format.data.tables.source import TableSource
from pacbound.format.data.task import Examples, Task
from pacbound.format.finished.asking import Asking, ReadingColumns
from pacbound.format.finished.source import AnswerSchema, as_table
from pacbound.format.priors.finished import AnswerColumns, Deployed, Finished
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError, listing
from pacbound.format.support.paths import StrPath
from pacbound.format.versions import LATEST
from pacbound.guards.dependence import refuse_many_repeats
from pacbound.guards.fitted_on import refuse_fitted_on
from pacbound.guards.overlap import unusual_overlap
from pacbound.holdout.estimators import training_split
from pacbound.holdout.inspecting import as_inputs, has_features, with_training_rows
from pacbound.holdout.options import CertifyOptions
from pacbound.settings import given
from pacbound.training.experiment import Experiment
from pacbound.training.features import Features
from pacbound.training.runtime.checkpoints import Checkpoints

_ASKED_AGAIN = 24
_WAY_OUT = "Certify it on rows that it never saw, or give --unlabelled examples."


def open_finished(asking: Any, options: CertifyOptions, index: int = 0) -> Experiment:
    """`index` is the model's place among the candidates."""
    deployed, columns = Deployed(asking, options.classes), isinstance(asking, ReadingColumns)
    task = load_task(options.data, Finished.request(deployed, LATEST))
    if len(np.unique(task.train.y)) > 1 and (task.train.x[:, : len(task.info.classes)].max(axis=1) < -100).all():
        raise InputError(
            f"No answer of {asking.name} is one of the classes: {listing(task.info.classes)}. Spell them alike, or if "
            "it answers with numbers, list the classes in its order with --classes."
        )
    table: Any = getattr(task.source, "inner", None)
    named = [name for name in (*options.prediction, options.score) if name]
    hidden = [choose_column(task.info.name, table.filled, "--prediction", name) for name in named]
    if columns and table.label in hidden:
        raise InputError(f"--label and --prediction both name '{table.label}'.")
    inputs, notes = as_inputs(task, hidden), {}
    refuse_many_repeats(inputs)
    if columns:
        notes = given({name: getattr(asking, name) for name in ("prediction", "score", "positive")})
    else:
        check_model(asking, task.source, Form.of(task.info).read(AnswerSchema), task.rows, task.train.x)
    if options.trained_on is not None:
        inputs, notes["trained_on"] = _refuse_overlap(inputs, options, hidden)
    elif options.prior_fraction:
        inputs = _with_split(inputs, task, options)
    prior = (AnswerColumns if columns else Finished)(task.info, deployed, notes)
    cpu = Features(torch.device("cpu"))
    return Experiment(task, prior, "", options.delta, cpu, Checkpoints(), task.train, prior_index=index, inputs=inputs)


def check_model(asking: Asking, source: Any, schema: AnswerSchema, rows: np.ndarray, answers: np.ndarray) -> None:
    """Refuse a model that shows it was fitted on these rows, or whose answer depends on what else it is asked."""
    labels = source.labels[rows] if len(source.labels) else None
    if hasattr(asking.model, "predict") and source.kind != "images":
        refuse_fitted_on(asking.model, asking.as_expected(source.inputs(schema, rows)), labels)
    sample = Stream(0, "asked again").permutation(len(rows))[:_ASKED_AGAIN]
    again = [source.prepare(schema.form(), rows[part]) for part in np.split(sample, [2, 4, 6]) if len(part)]
    before, after = (
        evaluation.predict(nn.Identity(), np.split(each, 2, axis=1)[0], torch.device("cpu"))
        for each in (answers[sample], np.concatenate(again))
    )
    if ((before.classes != after.classes) & ~before.near_tie).any():
        raise InputError(
            f"{asking.name} gives another answer when it is asked again among other rows, so it is not one classifier. "
            "Look for randomness, or for scaling or ranking within a batch."
        )


def _refuse_overlap(inputs: Task, options: CertifyOptions, hidden: list[str]) -> tuple[Task, str]:
    other = _open_training_data(options, inputs)
    if has_features(inputs) and not hidden:
        inputs = with_training_rows(inputs, other)
        assert inputs.prior
        shared = unusual_overlap(inputs.train.x, inputs.prior.x)
    else:
        shared = unusual_overlap(*_shared_columns(inputs, other, hidden))
    if shared:
        raise InputError(
            f"{shared:,} of the {len(inputs.train):,} rows of {inputs.info.name} are also in the training data, far "
            f"more than by chance. A bound on rows that the model has seen is false. {_WAY_OUT}"
        )
    name = other.name if isinstance(options.trained_on, StrPath) else f"{len(other):,} rows that were given in Python"
    return inputs, name


def _open_training_data(options: CertifyOptions, inputs: Task) -> Source:
    """Its labels are read if it has them."""
    data, failure = as_table(options.trained_on)[0], None
    for labelled in (True, False):
        try:
            source = open_source(data, options.data_dir, Request(label=options.label, labelled=labelled))
            break
        except InputError as error:
            failure = failure or error
    else:
        raise InputError(f"--trained-on cannot be read. {failure}")
    if isinstance(source, Arrays):
        source.x = np.nan_to_num(source.x, posinf=0, neginf=0)
    if (source.kind == "table") != (inputs.info.kind == "table") or (
        isinstance(source, Arrays) and source.x[0].size != inputs.train.x[0].size
    ):
        raise InputError(f"--trained-on must be in the same form as {inputs.info.name}, to be compared with it.")
    if isinstance(source, TableSource) and not (options.prediction or options.score):
        used = Form.of(inputs.info).read(TableSchema).used
        if missing := set(used) - set(source.filled):
            raise InputError(f"--trained-on lacks the columns {listing(sorted(missing))}, so it cannot be compared.")
    return source


def _shared_columns(inputs: Task, other: Any, hidden: list[str]) -> list[np.ndarray]:
    table: Any = inputs.source
    names = [name for name in table.inputs if name in other.inputs and name not in hidden]
    keys = [each.digests([each.filled.index(name) for name in names]) for each in (table, other)] if names else []
    if not names or len(np.unique(keys[0], axis=0)) < len(table) / 2:
        raise InputError(
            f"{table.name} and --trained-on share no columns that tell rows apart, such as an ID, so they cannot be "
            "compared. Add such a column, or state that the rows are fresh with --fresh."
        )
    return [keys[0][inputs.rows], keys[1]]


def _with_split(inputs: Task, task: Task, options: CertifyOptions) -> Task:
    assert task.prior
    if not has_features(inputs):
        return inputs
    left_out = training_split(task.source, options)
    if np.isin(left_out, task.rows).any():
        raise AssertionError("The estimator was fitted on a certified row.")
    return replace(inputs, prior=Examples(inputs.source.prepare(Form.of(inputs.info), left_out), task.prior.y))
