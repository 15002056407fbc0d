"""Which rows are certified and which are left out. The choice is seeded, uniform and blind to the certified rows."""

import numpy as np

from pacbound.format.data.source import Source
from pacbound.format.data.task import Selection
from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support.errors import InputError

SCHEMA_FRACTION = 0.03
SCHEMA_ROWS = (30, 1000)
ROWS_PER_CLASS = 10


def split_rows(
    source: Source, rows: np.ndarray, options: Selection, *, fits_classes: bool, fits_scale: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are left out, in random order, and those that are certified, in the source's."""
    units = rows if source.groups is None else _one_of_each(rows, source.groups)
    unit = "examples" if source.groups is None else "groups"
    if options.train_size and options.train_size > len(units):
        raise InputError(f"--train-size is {options.train_size:,}, but {source.name} has only {len(units):,} {unit}.")
    order = _shuffled(units, "split")[: options.train_size]
    if options.prior_fraction:
        size = round(options.prior_fraction * len(order))
    elif fits_classes or fits_scale or source.needs_split:
        size = _schema_size(source.labels[order], fits_classes)
    else:
        return order[:0], np.sort(order)
    if not 0 < size < len(order):
        raise InputError(
            f"{source.name} has too few {unit} ({len(order):,}) to leave some out and certify the rest. "
            f"Use more data{' or another --prior-fraction' if options.prior_fraction else ''}."
        )
    left_out = order[:size]
    if options.prior_fraction and source.groups is not None:
        left_out = _shuffled(rows[np.isin(source.groups[rows], source.groups[left_out])], "prior rows")
    return left_out, np.sort(order[size:])


def _shuffled(rows: np.ndarray, purpose: str) -> np.ndarray:
    return rows[Stream(SPLIT_SEED, purpose).permutation(len(rows))]


def _one_of_each(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    rows = _shuffled(rows, "row of each group")
    return rows[np.unique(groups[rows], return_index=True)[1]]


def _schema_size(labels: np.ndarray, fits_classes: bool) -> int:
    fewest, most = SCHEMA_ROWS
    size = min(max(fewest, round(SCHEMA_FRACTION * len(labels))), most, len(labels) // 2)
    # Whether to go on depends only on rows already left out. That is a stopping time, so the rest stay independent.
    while fits_classes and size < len(labels) // 4:
        seen = len(set(labels[:size].tolist()))
        if seen > 1 and size >= ROWS_PER_CLASS * seen:
            break
        size = min(max(2 * size if seen == 1 else 0, ROWS_PER_CLASS * seen), len(labels) // 4)
    return size
