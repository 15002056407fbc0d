"""Columns that say whom a row belongs to: their values repeat, and rows that share one share their label."""

import re
from collections.abc import Iterator

import numpy as np

from pacbound.format.data.source import Form
from pacbound.format.data.task import Task
from pacbound.format.seeds import Stream
from pacbound.guards.finding import Finding, agreement, numeric_columns

_OWNER = re.compile(
    r"(.* )?(([pscu]?id|uuid|mrn)|(patient|subject|subj|participant|person|user|customer|client|speaker|author"
    r"|student|household"
    r"|animal|device|sensor|machine|session|video|recording|study|case)( ?(id|no|nr|number|code|name|key))?)"
)
# A column of any other name must have this many values, and nearly fix the label.
_FEWEST_VALUES, _NEARLY = 12, 0.85
_ROWS, _CELLS = 50_000, 400_000


def look_for_identifiers(task: Task) -> Iterator[Finding]:
    rows = Stream(0, "identifiers").sample(len(task.train), _ROWS)
    y = np.unique(task.train.y[rows], return_inverse=True)[1]
    for name, values, ordered in _columns(task, rows):
        _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
        owner = bool(_OWNER.fullmatch(" ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)).lower()))
        # A value that fills much of a column, such as zero, stands for nobody.
        repeated = (counts[groups] > 1) & (owner | (counts[groups] < len(rows) / 4))
        if repeated.sum() < 20 or len(counts) < (3 if owner else max(_FEWEST_VALUES, 3 * (y.max() + 1))):
            continue
        # For each row: the share of the others with its value that have its label.
        _, cells, in_cell = np.unique(groups * (y.max() + 1) + y, return_inverse=True, return_counts=True)
        same, chance = (in_cell[cells] - 1) / np.maximum(counts[groups] - 1, 1), (np.bincount(y) / len(y))[y]
        # Each value has one say, however many rows it has.
        say = 1 / counts[groups][repeated]
        shared = agreement(say * same[repeated] + 1 - say, say * chance[repeated] + 1 - say)
        pairs = (counts * (counts - 1)).sum() / 2
        if shared < (max(0.05, 5 / pairs**0.5) if owner else _NEARLY) or (counts > 1).sum() < (3 if owner else 10):
            continue
        # A measurement can fix the label too, but then neighbouring values agree about it.
        leading = y[np.lexsort((in_cell[cells], groups))[counts.cumsum() - 1]]
        by_chance = 1 - np.square(np.bincount(leading) / len(leading)).sum()
        if not owner and (not by_chance or (ordered and np.mean(leading[1:] != leading[:-1]) < by_chance / 2)):
            continue
        sizes = 1 + shared * repeated * (counts[groups] - 1) * len(task.train) / len(rows)
        seen = f"{name} has {len(counts):,} values that repeat, and rows with the same value tend to have one label"
        yield Finding(seen, rows, sizes, len(rows))


def _columns(task: Task, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, bool]]:
    """A name, the values in these rows, and whether their order means something."""
    for name, values in _text_columns(task).items():
        yield f"column '{name}'", values[rows], False
    if task.train.x.ndim == 2 and task.train.x.dtype == np.float32:
        names = [f"column '{name}'" for name in numeric_columns(task)]
        if task.info.kind != "table":
            names = [f"position {place} of x" for place in range(min(task.train.x.shape[1], 20 + _CELLS // len(rows)))]
        x = task.train.x[:, : len(names)][rows]
        for name, values in zip(names, x.T, strict=True):
            yield name, values, True


def _text_columns(task: Task) -> dict[str, np.ndarray]:
    read = getattr(task.source, "text_columns", None)
    return read(Form.of(task.info), task.rows) if read else {}
