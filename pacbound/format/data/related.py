"""Rows that belong together: groups, and exact copies."""

from typing import Any

import numpy as np

from pacbound.format.data import identity
from pacbound.format.data.arrays import as_array
from pacbound.format.data.source import Source
from pacbound.format.data.splits import split_rows
from pacbound.format.data.task import Selection
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log


def codes(values: np.ndarray) -> np.ndarray:
    """Equal values get equal integers, in order of first appearance."""
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], np.int64)


def grouped(source: Source, groups: Any) -> Source:
    values = as_array(groups, "The groups")
    if values.shape != (len(source),):
        raise InputError(f"{source.name} has {len(source):,} examples, but groups of shape {values.shape}.")
    source.group_names = values.astype(str)
    source.groups = codes(source.group_names)
    return source


def distinct_rows(source: Source) -> np.ndarray:
    """Copies are dropped before the split, so that none lands on both sides."""
    rows = np.arange(len(source))
    sample = split_rows(source, rows, Selection(), fits_classes=False)[0]
    # Groups are separate draws, so rows of two groups are never copies of one.
    kinds = codes(source.labels) + len(source) * (0 if source.groups is None else source.groups)
    keys = identity.digests(source.contents(sample), kinds)
    # These are the places of the first copies.
    distinct = np.sort(np.unique(keys, return_index=True)[1])
    log.info(f"Dropped {len(rows) - len(distinct):,} repeats from the {len(rows):,} examples of {source.name}.")
    return distinct
