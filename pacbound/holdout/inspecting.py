"""A finished model's inputs as pacbound would prepare them, for the guards. No classifier gets these."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pacbound.format.data import identity
from pacbound.format.data.arrays import Arrays
from pacbound.format.data.class_names import indices
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.data.tables.choosing import choose_column
from pacbound.format.data.tables.columns import TableSchema
from pacbound.format.data.tables.source import ANSWERS, TableSource
from pacbound.format.data.targets import targets_of
from pacbound.format.data.task import UNKNOWN, Examples, Task
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError
from pacbound.listening import quietly

_SAMPLE = 2000
# With fewer rows to a value, a column may be naming examples that were copied.
_ROWS_IN_A_PART = 10


def as_inputs(task: Task, answer_columns: Collection[str] = (), by: str | None = None) -> Task:
    """The task with examples in place of answers. Where there is nothing to see in them, they are all different."""
    source: Any = task.source
    inner = source.inner
    if isinstance(inner, Arrays):
        inner = Arrays(inner.name, np.nan_to_num(inner.given, posinf=0, neginf=0), inner.labels, Request())
        inner.group_names = source.inner.group_names
    with quietly():
        form = _form(inner, Stream(0, "inspected").sample(len(inner), _SAMPLE), answer_columns, by)
        x = inner.prepare(form, task.rows) if form else _blank(len(task.rows))
    # The identifiers of a table are still worth a look, if no column is a feature.
    shown = form or Form(x.shape[1:], "float32", _no_features(inner, answer_columns))
    info = task.info.model_copy(update=vars(shown))
    if form:
        repeats = identity.count_repeats(identity.digests(x, task.train.y), 0)
        info = info.model_copy(update={"repeats": repeats})
    return replace(task, info=info, train=Examples(x, task.train.y), prior=None, source=inner)


def with_training_rows(inputs: Task, other: Source) -> Task:
    """With rows that the model was trained on as its split, so that near-copies of them are looked for too."""
    with quietly():
        x = other.prepare(Form.of(inputs.info), rows := np.arange(len(other)))
    y = np.full(len(x), UNKNOWN)
    if len(other.labels):
        y = indices(other, rows, inputs.info.classes) if inputs.info.classes else targets_of(other)
    return replace(inputs, prior=Examples(x, y))


def _form(source: Source, rows: np.ndarray, hidden: Collection[str], by: str | None) -> Form | None:
    if not isinstance(source, TableSource):
        return source.fit(rows)
    for text in (False, True) if set(source.inputs) - set(hidden) else ():
        with suppress(InputError):
            schema = source.schema(rows, text, hidden)
            # Beside a model's answers, a few other columns do not say which rows are the same example.
            if not hidden or len(schema.numbers) >= 3 or (text and not _names_parts(source, by, schema.text)):
                return _narrowed(schema.form(), source.texts(schema.text, rows)) if schema.text else schema.form()
    return None


def _narrowed(form: Form, texts: Iterable[tuple[int, str]]) -> Form:
    """With room for texts well beyond the longest of these. Identifiers need a small part of what a model reads."""
    longest = max(len(text.encode()) for _, text in texts)
    return replace(form, input_shape=(min(form.input_shape[0], 16 + 4 * longest),))


def _names_parts(table: TableSource, by: str | None, text: str | None) -> bool:
    """A lone column passes for the examples' text. That of --by is left to the search for identifiers."""
    if not by or choose_column(table.name, table.filled, "--by", by) != text:
        return False
    return len(set(table.column(by).tolist())) * _ROWS_IN_A_PART <= len(table)


def _no_features(table: TableSource, hidden: Collection[str]) -> dict[str, Any]:
    schema = TableSchema(columns=tuple(table.filled), header=table.named, label=table.label)
    return schema.model_copy(update={"ignored": dict.fromkeys(hidden, ANSWERS)}).model_dump(mode="json")


def _blank(count: int) -> np.ndarray:
    return Stream(0, "blank").uniform(count, 8).astype(np.float32)
