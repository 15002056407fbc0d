"""A table's schema: which columns become features, and how. It is a function of the left-out rows alone."""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from pacbound.format.data.class_names import label_text
from pacbound.format.data.scaling import Scale
from pacbound.format.data.source import Form
from pacbound.format.data.tables.database import MAX_COLUMNS, NOT_A_NUMBER
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.progress import log
from pacbound.format.support.records import Count, Fraction, Record

TEXT_BYTES = 2048
MAX_CATEGORIES = 100
# A category that is rarer than this would cost more bits than it could save in errors.
RARE = 0.005
NUMERIC_SHARE = 0.8
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|index|idx|row|unnamed: 0|__index_level_0__)|.*[a-z]I[dD]")


class NoFeaturesError(InputError):
    """A table has neither numbers nor categories."""


class Number(Record):
    column: str
    scale: Scale
    # Whether one more feature says that the value is missing.
    flagged: bool


class Category(Record):
    column: str
    # One feature each. Any other value sets none of them.
    values: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_CATEGORIES)]
    # The share of the split that has one of them. It came with format 2, whose `values` are digests, since a
    # certificate is made to be published.
    coverage: Fraction | None = Field(default=None, exclude_if=lambda value: value is None)

    def key(self, text: str) -> str:
        """How a cell would be listed in `values`."""
        return text if self.coverage is None else _digest(text)


class TableSchema(Record):
    """The features are the numbers, then the flags of missing numbers, then the categories; or else `text` alone."""

    columns: Annotated[tuple[str, ...], Field(max_length=MAX_COLUMNS)]
    header: bool
    label: str | None
    decimal: Literal[".", ","] = "."
    numeric: Count = 0
    numbers: Annotated[tuple[Number, ...], Field(max_length=MAX_COLUMNS)] = ()
    categories: Annotated[tuple[Category, ...], Field(max_length=MAX_COLUMNS)] = ()
    text: str | None = None
    # The reason for each column that is not used.
    ignored: dict[str, str] = Field(default_factory=dict)

    @property
    def used(self) -> list[str]:
        if self.text is not None:
            return [self.text]
        return [number.column for number in self.numbers] + [category.column for category in self.categories]

    def form(self) -> Form:
        if self.text is not None:
            return Form((TEXT_BYTES,), "uint8", self.model_dump(mode="json"))
        width = sum(1 + number.flagged for number in self.numbers) + sum(len(c.values) for c in self.categories)
        return Form((width,), "float32", self.model_dump(mode="json"))


@dataclass(frozen=True)
class Sample:
    """One column's cells in the left-out rows, in the table's order."""

    column: str
    # In lower case, and empty where missing.
    texts: list[str]
    # As numbers, read with each decimal mark.
    numbers: dict[str, np.ndarray]

    def values(self, decimal: str) -> np.ndarray:
        numbers = self.numbers[decimal]
        return numbers[np.isfinite(numbers) & (numbers != NOT_A_NUMBER)]

    def is_numeric(self, decimal: str) -> bool:
        return len(self.values(decimal)) >= max(1, NUMERIC_SHARE * sum(map(bool, self.texts)))


def _digest(text: str) -> str:
    """One for every spelling: accents are composed, and 2.0 and true are 2 and 1."""
    plain = label_text(unicodedata.normalize("NFC", text))
    return hashlib.sha256({"true": "1", "false": "0"}.get(plain, plain).encode(errors="replace")).hexdigest()[:16]


def fit_features(
    base: TableSchema, samples: list[Sample], table: str, rows: int, delimiter: str, tidied: bool
) -> TableSchema:
    decimal = _decimal_mark(samples, table, delimiter)
    numbers, categories, ignored = [], [], {}
    for sample in samples:
        often = max(2, RARE * len(sample.texts))
        spelt, merged = Counter(sample.texts), Counter[str]()
        for text, count in sorted(spelt.items()):
            merged[_digest(text) if tidied else text] += count
        counts = merged.most_common()
        common = tuple(text for text, count in counts[:MAX_CATEGORIES] if count >= often)
        values = sample.values(decimal)
        if len(counts) == 1:
            ignored[sample.column] = "constant"
        elif is_id(sample, rows):
            ignored[sample.column] = "an ID"
        elif sample.is_numeric(decimal):
            flagged = len(sample.texts) - len(values) >= often
            numbers.append(Number(column=sample.column, scale=Scale.standard(values), flagged=flagged))
        elif common:
            coverage = sum(merged[value] for value in common) / len(sample.texts) if tidied else None
            categories.append(Category(column=sample.column, values=common, coverage=coverage))
        else:
            ignored[sample.column] = "text that does not repeat"
    reasons = listing(f"'{column}' ({reason})" for column, reason in ignored.items())
    if not numbers and not categories:
        raise NoFeaturesError(
            f"{table} has no column to learn from{': ' + reasons if ignored else ''}. It needs numbers or categories; "
            "for free text, use a text model with --model hf:NAME."
        )
    if ignored:
        log.warning(f"These columns of {table} are not used: {reasons}.")
    fitted = {"numeric": len(numbers), "numbers": tuple(numbers), "categories": tuple(categories)}
    return base.model_copy(update={**fitted, "decimal": decimal, "ignored": ignored})


def fit_text(base: TableSchema, samples: list[Sample], table: str) -> TableSchema:
    found = [sample.column for sample in samples if _is_free_text(sample, alone=len(samples) == 1)]
    if len(found) != 1:
        has = f"has {len(found)}: {listing(found)}" if found else f"has none among {listing(base.columns)}"
        raise InputError(f"A text model needs one column of free text, and {table} {has}. Keep exactly one.")
    return base.model_copy(update={"text": found[0]})


def _is_free_text(sample: Sample, alone: bool) -> bool:
    texts = [text for text in sample.texts if text]
    if not texts or sample.is_numeric("."):
        return False
    # Scripts without spaces, such as Chinese, have no words to count.
    wordy = [sum(map(str.isalpha, text)) > len(text) / 2 and (" " in text or not text.isascii()) for text in texts]
    return alone or (2 * sum(wordy) > len(texts) and 2 * len(set(texts)) > len(texts))


def _decimal_mark(samples: list[Sample], table: str, delimiter: str) -> str:
    point, comma = (sum(len(sample.values(mark)) for sample in samples) for mark in ".,")
    if point != comma:
        return "." if point > comma else ","
    mark = "," if delimiter == ";" else "."
    for sample in samples:
        if sample.is_numeric(mark) and not np.array_equal(sample.values("."), sample.values(",")):
            text, value = next(
                (text, sample.numbers[mark][at]) for at, text in enumerate(sample.texts) if "." in text or "," in text
            )
            if mark == "," or "," in text:
                log.warning(
                    f"'{text}' in column '{sample.column}' of {table} could mean two numbers, and is read as {value}. "
                    "If that is wrong, save the table with decimal points and no thousands separators."
                )
            return mark
    return "."


def is_id(sample: Sample, rows: int) -> bool:
    """In a table sorted by label, a row's number gives its label away, and would do nothing for a new row."""
    if _ID_NAME.fullmatch(sample.column) and 2 * len(set(sample.texts)) > len(sample.texts):
        return True
    values = sample.values(".")
    if len(values) < 10 or len(set(values)) < len(sample.texts) or (values % 1).any():
        return False
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all() or (values.min() >= 0 and rows / 2 <= values.max() <= rows))
