"""Comparing the rows to certify with the data that the model was trained on."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pacbound.format.data.arrays import Arrays
from pacbound.format.data.class_names import label_text
from pacbound.format.data.opening import open_source
from pacbound.format.data.related import codes
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.data.tables.columns import TableSchema
from pacbound.format.data.tables.source import TableSource
from pacbound.format.data.task import Task
from pacbound.format.finished.source import as_table
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.paths import StrPath
from pacbound.guards.finding import has_features
from pacbound.guards.overlap import unusual_overlap
from pacbound.holdout.inspecting import with_training_rows
from pacbound.holdout.options import CertifyOptions

_DECIMALS = 6
# A column may stand for a row by itself if this share of its values differ.
_DISTINCT = 0.9

_WAY_OUT = "Certify it on rows that it never saw, or give --unlabelled examples."


def refuse_overlap(inputs: Task, options: CertifyOptions, hidden: list[str]) -> tuple[Task, str]:
    other = _open_training_data(options, inputs)
    _refuse_shared_groups(inputs, other)
    if has_features(inputs) and not hidden:
        inputs = with_training_rows(inputs, other)
        assert inputs.prior
        found = [("", unusual_overlap(inputs.train.x, inputs.prior.x))]
    else:
        ours = len(inputs.source)
        keys = _keys(inputs, other, hidden)
        found = [(f", going by {name}", unusual_overlap(key[inputs.rows], key[ours:])) for name, key in keys]
    for how, shared in found:
        if shared:
            raise InputError(
                f"{shared:,} of the {len(inputs.train):,} rows of {inputs.info.name} are also in the training data"
                f"{how}, far more than by chance. A bound on rows that the model has seen is false. {_WAY_OUT}"
            )
    name = other.name if isinstance(options.trained_on, StrPath) else f"{len(other):,} rows that were given in Python"
    return inputs, name


def _open_training_data(options: CertifyOptions, inputs: Task) -> Source:
    """Its labels are read if it has them."""
    data, failure = as_table(options.trained_on)[0], None
    for labelled in (True, False):
        try:
            source = open_source(data, options.data_dir, Request(options.label, options.group, labelled=labelled))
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


def _refuse_shared_groups(inputs: Task, other: Source) -> None:
    ours, theirs = inputs.source.group_names, other.group_names
    if ours is None:
        return
    if theirs is None:
        raise InputError("--trained-on must have groups too, to be compared. In Python, give it as (x, y, groups).")
    if shared := set(ours.tolist()) & set(theirs.tolist()):
        raise InputError(
            f"{len(shared):,} groups of {inputs.info.name} are also in the training data: {listing(sorted(shared))}. "
            "A bound for a new group needs groups that the model never saw."
        )


def _keys(inputs: Task, other: Any, hidden: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Ways to know a row in both tables: by all the columns that they share, and by each one that tells rows apart."""
    table: Any = inputs.source
    frames = table.frame(), other.frame()
    keys = {
        name: _alike(frames[0].iloc[:, table.filled.index(name)], frames[1].iloc[:, other.filled.index(name)])
        for name in table.inputs
        if name in other.inputs and name not in hidden
    }
    # A frame's own numbering of its rows, as `to_csv` writes it, starts again in every file.
    keys = {
        name: key
        for name, key in keys.items()
        if not (
            re.fullmatch(r"column1|Unnamed: 0|index", name) and table.column(name).tolist() == _counting(len(table))
        )
    }
    together = np.stack(list(keys.values()), axis=1) if keys else np.zeros((len(table), 1))
    if len(np.unique(together[: len(table)], axis=0)) < len(table) / 2:
        if table.groups is not None:
            return
        raise InputError(
            f"{table.name} and --trained-on share no columns that tell rows apart, such as an ID, so they cannot be "
            "compared. Add such a column, or state that the rows are fresh with --fresh."
        )
    yield listing(list(keys)), together
    for name, key in keys.items():
        if len(np.unique(key[: len(table)])) >= _DISTINCT * len(table):
            yield name, key


def _counting(rows: int) -> list[str]:
    return list(map(str, range(rows)))


def _alike(*columns: Any) -> np.ndarray:
    """A code for each cell of both columns. Numbers are compared at the decimals that both were written with."""
    if all(column.dtype.kind in "iuf" for column in columns) and any(column.dtype.kind == "f" for column in columns):
        values = [column.to_numpy(np.float64, na_value=np.nan) for column in columns]
        written = (
            places
            for places in range(_DECIMALS)
            if any(np.array_equal(each.round(places), each, equal_nan=True) for each in values)
        )
        return np.unique(np.concatenate(values).round(next(written, _DECIMALS)), return_inverse=True)[1]
    return codes(np.array([label_text(cell) for column in columns for cell in column.tolist()], object))
