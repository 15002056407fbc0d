"""A table as examples: its label and group columns, and its other cells as features."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import getitem
from typing import Any

import numpy as np

from pacbound.format.data.arrays import as_array
from pacbound.format.data.class_names import label_text
from pacbound.format.data.labels import as_labels
from pacbound.format.data.related import codes
from pacbound.format.data.scaling import require_fitting, rescaled
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.data.tables import new_rows
from pacbound.format.data.tables.choosing import choose_column, choose_label
from pacbound.format.data.tables.columns import Category, Sample, TableSchema, fit_features, fit_text, is_id
from pacbound.format.data.tables.database import NOT_A_NUMBER, Cells
from pacbound.format.data.tables.layout import Layout
from pacbound.format.support import progress, storage
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.progress import log

FIT_ROWS = 5000
NEW_ROWS = 1000
FIT_CELLS = 1_000_000
MAX_HASHED_COLUMNS = 100
ANSWERS = "a model's answers"


def known_schema(name: str, request: Request) -> TableSchema | None:
    if request.form is None:
        return None
    if "columns" not in (request.form.preparation or {}):
        raise InputError(f"{name} is a table, and the certified data was not. Give arrays or images.")
    schema = request.form.read(TableSchema)
    form = schema.form()
    require_fitting(
        (form.input_shape, form.input_dtype) == (request.form.input_shape, request.form.input_dtype)
        and set(schema.used) <= set(schema.columns)
        and schema.label in (None, *schema.columns)
    )
    return schema


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _distinct_names(names: Sequence[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"column{position}"
        while name in distinct:
            name += f"_{position}"
        distinct[name] = None
    return list(distinct)


class TableSource(Source):
    def __init__(self, cells: Cells, request: Request, layout: Layout | None = None, y: Any = None) -> None:
        """`y` holds the labels when they are not a column."""
        self.name, self.kind, self.has_columns = cells.name, "table", True
        self._cells, self._layout, self._text = cells, layout, request.text
        self.separated_by_commas = layout is None or layout.delimiter == ","
        self.named = layout is None or layout.header is not None
        self._columns = _distinct_names((layout.header or [""] * layout.width) if layout else cells.names)
        self._tidied, self._new = request.format.tidies_tables, request.form is not None
        # A column that format 1 took for numbers had no true or false in it, so new data may have them.
        if self._tidied or self._new:
            cells.read_truth_as_numbers()
        if schema := known_schema(self.name, request):
            self._columns = self._named_as_in(schema)
        self.filled = filled = self._columns[: layout.filled if layout else None]
        self._texts: dict[str, np.ndarray] = {}
        self._sampled: tuple[list[int] | None, list[Sample]] = None, []
        self.label = self._group = None
        if request.labelled and y is None:
            self.label = choose_label(self.name, filled, (schema.label if schema else None) or request.label)
        if request.group is not None:
            self._group = choose_column(self.name, filled, "--group", request.group)
            if self._group == self.label:
                raise InputError(f"--group and --label both name '{self.label}'. Choose another column for --group.")

        labels = self._spelt(self.label)
        self._size = len(labels)
        if not self._size:
            raise InputError(
                f"{self.name} has no rows." + " If it has, look for a stray quote above them." * bool(layout)
            )
        if request.labelled:
            self.labels = as_labels(labels if y is None else as_array(y, "y"), self)
        if self._group:
            if ((groups := self._spelt(self._group)) == "").any():
                raise InputError(
                    f"There is no '{self._group}' at {self.place(int(np.argmax(groups == '')))}. Fill it in."
                )
            self.groups, self.group_names = codes(groups), groups
        self.assumptions = {"table-layout": None}

    def __len__(self) -> int:
        return self._size

    def _named_as_in(self, schema: TableSchema) -> list[str]:
        """Columns are matched by name if both tables have names, and otherwise by position."""
        if self.named and schema.header:
            given = Counter(map(_folded, self._layout.header or () if self._layout else self._cells.given_names))
            known = {_folded(column): column for column in schema.columns}
            if self._columns != list(schema.columns) and (
                doubled := [column for column in schema.used if given[_folded(column)] > 1]
            ):
                raise InputError(f"{self.name} has several columns called {listing(doubled)}. Keep the certified one.")
            columns = [name if name in schema.columns else known.get(_folded(name), name) for name in self._columns]
            if missing := [column for column in schema.used if column not in columns]:
                raise InputError(
                    f"{self.name} lacks the columns {listing(missing)}. Its columns are: {listing(self._columns, 40)}. "
                    "Name them as in the certified table."
                )
            return columns
        for columns in (list(schema.columns), [column for column in schema.columns if column != schema.label]):
            if len(columns) == len(self._columns):
                return columns
        raise InputError(
            f"{self.name} has {len(self._columns)} columns. It needs the certified table's {len(schema.columns)} in "
            "the same order, with or without the label."
        )

    def _spelt(self, name: str | None) -> np.ndarray:
        """A column spelt as labels are. It is empty where there is no cell, or no name."""
        text = self._cells.text(self._columns.index(name)) if name else "NULL"
        [cells] = self._cells.columns([f"coalesce({text}, '')"])
        return np.fromiter(map(cache(label_text), cells), object, len(cells))

    def _samples(self, rows: np.ndarray) -> list[Sample]:
        """The latest are kept, since several readings may be tried on the same rows."""
        width = len(self._columns)
        if (picked := rows[: min(FIT_ROWS, FIT_CELLS // width)].tolist()) != self._sampled[0]:
            cells, samples = self._cells.sample(picked), []
            for at, column in enumerate(self._columns):
                if column not in (self.label, self._group):
                    texts, point, comma = zip(*cells[at::width], strict=True)
                    numbers = {".": np.array(point), ",": np.array(point if self._cells.typed[at] else comma)}
                    samples.append(Sample(column, list(texts), numbers))
            self._sampled = picked, samples
        return self._sampled[1]

    def contents(self, sample: np.ndarray) -> np.ndarray:
        # A copy often has an ID of its own.
        compared = [self._columns.index(s.column) for s in self._samples(sample) if not is_id(s, len(self))]
        return self.digests(compared)

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that are neither the label nor the group."""
        return [name for name in self.filled if name not in (self.label, self._group)]

    def digests(self, places: Sequence[int]) -> np.ndarray:
        """For each row, of its cells in these columns."""
        batches = self._cells.stream([f"sha256([{', '.join(map(self._cells.text, places))}]::VARCHAR)"])
        raw = b"".join(bytes.fromhex("".join(chain.from_iterable(batch))) for batch in batches)
        return np.frombuffer(raw, np.uint8).reshape(len(self), -1)

    def column(self, choice: str) -> np.ndarray:
        """A column as text, spelt as labels are."""
        if choice not in self._texts:
            self._texts[choice] = self._spelt(choose_column(self.name, self.filled, "its name", choice))
        return self._texts[choice]

    def numbers(self, name: str) -> np.ndarray:
        """A column read with a decimal point, and with a decimal comma."""
        readings = [self._cells.numbers([self._columns.index(name)], mark) + "[1]" for mark in ".,"]
        return np.concatenate([np.array(batch, np.float64) for batch in self._cells.stream(readings)]).T

    def texts(self, name: str, rows: np.ndarray) -> Iterator[tuple[int, str]]:
        """In the table's order, each with its place in `rows`."""
        for _, places, batch in self._stream([self._cells.text(self._columns.index(name))], rows):
            yield from zip(places.tolist(), (text or "" for (text,) in batch), strict=True)

    def spellings(self, name: str) -> set[str]:
        """A column's different cells, exactly as they are written."""
        batches = self._cells.stream([self._cells.text(self._columns.index(name))])
        return {cell for batch in batches for (cell,) in batch if cell is not None}

    def frame(self) -> Any:
        """Every column, as pandas has it."""
        return self._cells.frame(self._columns)

    def fit(self, rows: np.ndarray) -> Form:
        return self.schema(rows, self._text).form()

    def schema(self, rows: np.ndarray, text: bool, hidden: Collection[str] = ()) -> TableSchema:
        """`hidden` columns hold a model's answers, and are no features."""
        samples = [sample for sample in self._samples(rows) if sample.column not in hidden]
        base = TableSchema(columns=tuple(self._columns), header=self.named, label=self.label)
        if text:
            return fit_text(base, samples, self.name)
        delimiter = self._layout.delimiter if self._layout else ","
        schema = fit_features(base, samples, self.name, len(self), delimiter, self._tidied)
        return schema.model_copy(update={"ignored": schema.ignored | dict.fromkeys(hidden, ANSWERS)})

    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        schema = form.read(TableSchema)
        out = storage.allocate((len(rows), *form.input_shape), form.input_dtype, self.name)
        if schema.text is None:
            self._write_features(schema, rows, out)
            return out
        for place, text in self.texts(schema.text, rows):
            # Decoding again drops a character that the cut went through.
            raw = text.replace("\0", "").encode()[: out.shape[1]].decode(errors="ignore").encode()
            out[place, : len(raw)] = np.frombuffer(raw, np.uint8)
        return out

    def text_columns(self, form: Form, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that are not numbers, as a hash for each row. No classifier gets these."""
        schema = form.read(TableSchema)
        # A column of two values cannot say whom a row belongs to.
        others = {self.label, self._group, schema.text, *(number.column for number in schema.numbers)}
        others |= {category.column for category in schema.categories if len(category.values) < 3}
        others |= {name for name, reason in schema.ignored.items() if reason == ANSWERS}
        wanted = {name: at for at, name in enumerate(self._columns) if name not in others}
        hashes = self._cells.hashes(list(wanted.values())[:MAX_HASHED_COLUMNS]) if wanted else []
        return {name: column[rows] for name, column in zip(wanted, hashes, strict=False)}

    def _stream(
        self, expressions: list[str], rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, list[tuple[Any, ...]]]]:
        """Batches of the wanted rows: their numbers, their places in `rows`, and their values."""
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        start = 0
        for batch in self._cells.stream(expressions):
            progress.report(f"Reading {self.name}", start, len(self))
            wanted = np.flatnonzero(places[start : start + len(batch)] >= 0)
            if len(wanted):
                yield start + wanted, places[start + wanted], [batch[at] for at in wanted.tolist()]
            start += len(batch)
        progress.report(f"Reading {self.name}", len(self), len(self))
        if start != len(self):
            raise InputError(f"{self.name} changed while it was being read. Run again when it is complete.")

    def _write_features(self, schema: TableSchema, rows: np.ndarray, out: np.ndarray) -> None:
        position = {column: at for at, column in enumerate(self._columns)}
        mark: str = schema.decimal
        if self._new and schema.numbers:
            samples = self._samples(rows[:: math.ceil(len(rows) / NEW_ROWS)])
            mark = new_rows.decimal_mark(schema, samples, self.name)
            new_rows.refuse_text_for_numbers(schema, samples, mark, self.name)
        expressions = [
            self._cells.numbers([position[number.column] for number in schema.numbers], mark),
            self._cells.categories([position[category.column] for category in schema.categories]),
        ]
        lookups, unmatched = list(map(_Places, schema.categories)), np.zeros(len(schema.categories))
        scales = tuple(number.scale for number in schema.numbers)
        flagged = [number.flagged for number in schema.numbers]
        missing, textual = _Tally(), _Tally()
        for batch_rows, places, batch in self._stream(expressions, rows):
            numbers = np.array([row[0] for row in batch], np.float64)
            found = np.array([list(map(getitem, lookups, row[1])) for row in batch], np.int16)
            unmatched += (found < 0).sum(axis=0)
            if np.isinf(numbers).any():
                row, at = np.argwhere(np.isinf(numbers))[0]
                raise InputError(
                    f"There is an infinite value in column '{schema.numbers[at].column}' at "
                    f"{self.place(batch_rows[row])}. Replace it with a number, or leave the cell empty."
                )
            missing.add(np.isnan(numbers), batch_rows)
            textual.add(numbers == NOT_A_NUMBER, batch_rows)
            numbers[numbers == NOT_A_NUMBER] = np.nan
            hot = [found[:, at, None] == np.arange(len(c.values)) for at, c in enumerate(schema.categories)]
            out[places] = np.hstack([rescaled(numbers, scales), np.isnan(numbers[:, flagged]), *hot])
        for category, share in zip(schema.categories, unmatched / len(rows), strict=True):
            if self._new and share > 0.1 + 1.5 * (1 - (category.coverage or 1)):
                log.warning(
                    f"{share:.0%} of column '{category.column}' in {self.name} matches no category that the "
                    "classifier knows, so it is ignored in those rows. Check its spelling."
                )
        for tally, tell, what in ((missing, log.info, "are empty or NaN"), (textual, log.warning, "hold text")):
            if tally.count:
                tell(
                    f"{tally.count:,} cells of numeric columns {what}, first in column "
                    f"'{schema.numbers[tally.column].column}' at {self.place(tally.row)}. They are treated as missing."
                )


class _Places(dict[str, int]):
    """From a cell to its place among a column's categories, or -1. Each spelling is worked out once."""

    def __init__(self, category: Category) -> None:
        self._category, self._places = category, {value: place for place, value in enumerate(category.values)}

    def __missing__(self, text: str) -> int:
        place = self._places.get(self._category.key(text), -1)
        if len(self) < 10_000:
            self[text] = place
        return place


class _Tally:
    """How many cells have some fault, and where the first is."""

    count = row = column = 0

    def add(self, faulty: np.ndarray, rows: np.ndarray) -> None:
        if not self.count and faulty.any():
            row, self.column = np.argwhere(faulty)[0].tolist()
            self.row = rows[row]
        self.count += int(faulty.sum())
