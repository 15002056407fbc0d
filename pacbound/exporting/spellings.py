"""The spellings of a table's categories. A graph cannot take a digest, so it has to list each one."""

from collections.abc import Iterable
from typing import cast

import pandas as pd

from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.new_examples import check_alike
from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Form, Request
from pacbound.format.data.tables.columns import Category, TableSchema
from pacbound.format.data.tables.database import Cells
from pacbound.format.data.tables.layout import MISSING
from pacbound.format.data.tables.source import TableSource
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing

# From a cell to its place among a column's categories.
Spellings = dict[str, int]

_WAY_OUT = "Give the certified table with --dataset, or use --prepared for a graph that takes prepared features."


def find_spellings(info: DatasetInfo, schema: TableSchema, dataset: object) -> dict[str, Spellings]:
    """For each column of categories."""
    digested = [category.column for category in schema.categories if category.coverage is not None]
    if digested and dataset is None:
        raise InputError(f"The certificate has only digests of the categories in {listing(digested)}. {_WAY_OUT}")
    cells = _distinct_cells(info, schema, dataset) if schema.categories and dataset is not None else {}
    found = {}
    for category in schema.categories:
        verbatim = category.values if category.coverage is None else ()
        known = _matching(category, {*cells.get(category.column, ()), *verbatim, *MISSING, "NaN"})
        found[category.column] = spellings = _matching(category, {form for text in known for form in _forms(text)})
        if lacking := len(category.values) - len(set(spellings.values())):
            raise InputError(
                f"The dataset lacks {lacking} of the {len(category.values)} categories in column "
                f"'{category.column}'. {_WAY_OUT}"
            )
    return found


def _forms(text: str) -> list[str]:
    return [form for base in (text, text.strip()) for form in (base, base.lower(), base.upper(), base.title())]


def _matching(category: Category, texts: Iterable[str]) -> Spellings:
    """The table's own reader decides, since Python trims and changes case by other rules."""
    cells = Cells.of_frame(category.column, pd.DataFrame({"cell": sorted(texts)}, dtype=object))
    places = {value: place for place, value in enumerate(category.values)}
    return {
        text: places[key]
        for batch in cells.stream([cells.text(0), cells.categories([0])])
        for text, (plain,) in batch
        if (key := category.key(plain)) in places
    }


def _distinct_cells(info: DatasetInfo, schema: TableSchema, dataset: object) -> dict[str, set[str]]:
    # Labels and groups that come beside the table are not needed.
    table = dataset[0] if isinstance(dataset, tuple) and dataset else dataset
    source = cast(
        TableSource, open_source(table, None, Request(format=info.format, labelled=False, form=Form.of(info)))
    )
    check_alike(source, info)
    return {category.column: source.spellings(category.column) - {""} for category in schema.categories}
