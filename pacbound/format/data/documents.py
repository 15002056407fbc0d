"""A corpus as examples. Each document is one, however long it is.

A model reads a document in blocks of `context` tokens. An example is the block around one uniformly drawn token, so its
mean loss is the document's in expectation. It holds its length, an offset for the scored positions, and its tokens.
"""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.data.tables.choosing import choose_column
from pacbound.format.data.tables.columns import TableSchema
from pacbound.format.data.tables.source import TableSource
from pacbound.format.data.tables.tidying import read_text
from pacbound.format.data.tokenizers import Tokenizer
from pacbound.format.seeds import Stream
from pacbound.format.support import progress, storage
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path

POSITIONS, OFFSET_BITS = 64, 32
MAX_DOCUMENT_BYTES = 8 << 20
TEXT_SUFFIXES = (".txt", ".md", ".rst", ".text")
_BATCH_BYTES = 1 << 20


def open_documents(tokenizer: Tokenizer, context: int, dataset: Any, data_dir: Any, request: Request) -> Source:
    """A folder of texts, a list of them, or a table with a column of text."""
    name = "texts"
    if isinstance(dataset, StrPath) and (folder := as_path(dataset)).is_dir() and (files := _text_files(folder)):
        dataset, name = files, folder.resolve().name
    if not (isinstance(dataset, list) and dataset and all(isinstance(each, str | Path) for each in dataset)):
        schema = request.form and (request.form.preparation or {}).get("table")
        form = schema and TableSchema.stored(schema, "dataset.preparation").form()
        dataset = open_source(dataset, data_dir, replace(request, labelled=False, text=True, form=form or None))
        if not isinstance(dataset, TableSource):
            raise InputError(
                f"{dataset.name} is no corpus. Give a folder of .txt files, or a table with a column of text."
            )
    return Documents(dataset, name, tokenizer, context, request)


def _text_files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in TEXT_SUFFIXES and path.is_file())
    shown = (path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    return sorted((path for path in shown if path.stat().st_size), key=lambda path: path.as_posix())


class Documents(Source):
    def __init__(self, given: Any, name: str, tokenizer: Tokenizer, context: int, request: Request) -> None:
        self._given, self._tokenizer, self._context, self._column = given, tokenizer, context, request.label
        self._table = given if isinstance(given, TableSource) else None
        self.name, self.kind, self.has_columns = given.name if self._table else name, "documents", bool(self._table)
        self.labels, self.groups = np.zeros(len(given), np.int64), self._table and self._table.groups  # type: ignore[assignment]
        self.assumptions = (self._table.assumptions if self._table else {}) | {"documents": POSITIONS}
        # Of each document that has been prepared.
        self.tokens, self.bytes = np.zeros((2, len(given)), np.int64)
        self._digests = np.zeros((len(given), 32), np.uint8)

    def __len__(self) -> int:
        return len(self._given)

    def row_name(self, row: int) -> str:
        return str(self._given[row]) if not self._table and isinstance(self._given[row], Path) else str(row + 1)

    def fit(self, rows: np.ndarray) -> Form:
        table, preparation = (
            self._table,
            {"tokenizer": self._tokenizer.sha256, "vocabulary": len(self._tokenizer.spellings)},
        )
        if table:
            others = (
                set(table.filled) - {choose_column(table.name, table.filled, "--label", self._column)}
                if self._column
                else ()
            )
            preparation["table"] = table.schema(rows, text=True, hidden=others).model_dump(mode="json")
        return Form((self._context + 2,), "int64", preparation)

    def contents(self, sample: np.ndarray) -> np.ndarray:
        for row, text in self._texts(self.fit(sample), np.arange(len(self))):
            self._note(row, text)
        return self._digests

    def identities(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self._digests[rows]

    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        out, context = storage.allocate((len(rows), *form.input_shape), np.int64, self.name), form.input_shape[0] - 2
        draws, size, done = Stream(0, "scored positions").uniform(len(self), 2), 0, 0

        def batch_number(item: tuple[int, str]) -> int:
            nonlocal size
            return (size := size + len(item[1])) // _BATCH_BYTES

        for _, batch in itertools.groupby(self._texts(form, rows), batch_number):
            places, texts = zip(*batch, strict=True)
            for place, text in zip(places, texts, strict=True):
                self._note(rows[place], text)
            for place, tokens in zip(places, self._tokenizer.encode(list(texts)), strict=True):
                if not tokens:
                    raise InputError(f"There is no text at {self.place(rows[place])}. Remove it.")
                self.tokens[rows[place]], (which, offset) = len(tokens), draws[rows[place]]
                block = tokens[(start := int(which * len(tokens)) // context * context) : start + context]
                out[place, : 2 + len(block)] = len(block), int(offset * 2**OFFSET_BITS), *block
            progress.report("Tokenizing", done := done + len(places), len(rows))
        return out

    def _note(self, row: int, text: str) -> None:
        if len(raw := text.encode(errors="replace")) > MAX_DOCUMENT_BYTES:
            raise self._too_long(row)
        self.bytes[row], self._digests[row] = len(raw), np.frombuffer(hashlib.sha256(raw).digest(), np.uint8)

    def _too_long(self, row: int) -> InputError:
        return InputError(
            f"Document {self.row_name(row)} of {self.name} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB."
        )

    def _texts(self, form: Form, rows: np.ndarray) -> Iterator[tuple[int, str]]:
        if self._table:
            schema = (form.preparation or {}).get("table") or (self.fit(rows).preparation or {})["table"]
            yield from self._table.texts(schema["text"], rows)
            return
        for place, row in enumerate(rows.tolist()):
            if isinstance(each := self._given[row], Path) and each.stat().st_size > 2 * MAX_DOCUMENT_BYTES:
                raise self._too_long(row)
            yield place, read_text(each) if isinstance(each, Path) else each
