"""Where the table lies in a text file: its delimiter, the titles above it, and whether it has a header.

DuckDB's own guesses may skip ragged or commented rows in silence, and one odd cell can change them.
"""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import reading

DELIMITERS = "\t;|,"
SAMPLE_CHARACTERS = 1 << 20
SAMPLE_ROWS = 100
MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    # Records above the header or the first row.
    titles: int
    header: list[str] | None
    width: int
    # The width without the empty columns that trailing delimiters make.
    filled: int


def find_layout(
    path: Path, text: str, known_names: Collection[str], *, may_have_header: bool, single: bool, tidied: bool
) -> Layout:
    """`known_names` are column names that the caller expects; `single` allows a table of one column."""
    sample = text if len(text) < SAMPLE_CHARACTERS else text[:SAMPLE_CHARACTERS].rpartition("\n")[0]
    with reading(path, "a table"):
        parses = {delimiter: _parse(sample, delimiter) for delimiter in DELIMITERS}
    delimiter = max(DELIMITERS, key=lambda delimiter: _agreement(parses[delimiter], single))
    records = parses[delimiter]
    if not any(map(any, records)):
        raise InputError(f"{path} is empty.")
    width = _usual_width(records)[0]
    if width == 1 and not single:
        raise InputError(f"{path} has only one column. Put commas, semicolons, tabs or | between the columns.")
    # A title has one cell, and a spreadsheet pads it with empty ones.
    first = next((at for at, record in enumerate(records) if sum(map(bool, record)) >= min(2, width)), 0)
    top, below = records[first], [record for record in records[first + 1 :] if len(record) == width]
    if len(top) != width:
        raise InputError(
            f"Line {first + 1} of {path} has {len(top)} cells, but most lines have {width}. Give it as many as the "
            "others, or remove it."
        )
    named = any(name in top for name in known_names if not _NUMBER.fullmatch(name))
    named |= tidied and _numbers_name_columns(top, below)
    header = top if may_have_header and (named or _is_header(top, below)) else None
    filled = max(at + 1 for record in (top, *below) for at, cell in enumerate(record) if cell or at == 0)
    return Layout(delimiter, first, header, width, filled)


def strict_sample(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, "a table"), opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        try:
            return file.read(SAMPLE_CHARACTERS)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error


def _parse(sample: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
    records = []
    try:
        for record in islice(reader, SAMPLE_ROWS):
            records.append([cell.strip() for cell in record])
    except csv.Error:
        # An overlong cell ends the sample. The reader proper judges the file.
        pass
    return records


def _usual_width(records: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many records have it."""
    counts = Counter(len(record) for record in records if any(record))
    return max(counts.items(), key=lambda item: item[::-1], default=(1, 0))


def _agreement(records: list[list[str]], single: bool) -> tuple[float, ...]:
    width, count = _usual_width(records)
    if single:
        # Commas in free text split lines unevenly, and then the file is better read as one column.
        return width > 1 and count >= sum(map(any, records)) - 2, count
    return width > 1, count


def _is_header(top: list[str], below: list[list[str]]) -> bool:
    """A vote among the first record's cells: numbers and values that recur in their column speak for data."""
    numbers = [cell for cell in top if _NUMBER.fullmatch(cell)]
    # pandas names unnamed columns 0, 1, 2, ...
    if len(numbers) >= 3 and numbers == [str(number) for number in range(len(numbers))]:
        return True
    votes = [
        not _NUMBER.fullmatch(cell) and all(record[at] != cell for record in below)
        for at, cell in enumerate(top)
        if cell.lower() not in MISSING
    ]
    return 2 * sum(votes) > len(votes)


def _numbers_name_columns(top: list[str], below: list[list[str]]) -> bool:
    """As positions, years or wavelengths do: they rise evenly or at length, and hardly any row's cells do."""

    def rises(record: list[str]) -> bool:
        numbers = [float(cell) for cell in record if re.fullmatch(r"\d+(\.\d+)?", cell)]
        steps = {round(later - earlier, 9) for earlier, later in pairwise(numbers)}
        return min(steps, default=0) > 0 and (len(numbers) >= 8 or (len(numbers) >= 3 and len(steps) == 1))

    # A word that never recurs, above a column of classes or of numbers, is a name.
    columns = zip(top, zip(*below, strict=True), strict=True) if len(below) >= 20 else ()
    named = any(
        not _NUMBER.fullmatch(cell)
        and cell.lower() not in MISSING
        and cell not in cells
        and (len(set(cells)) <= len(cells) / 3 or all(map(_NUMBER.fullmatch, cells)))
        for cell, cells in columns
    )
    return named and rises(top) and sum(map(rises, below)) <= len(below) / 20
