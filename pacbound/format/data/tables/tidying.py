"""From a text file or a workbook, as people save them, to the strict UTF-8 text that DuckDB reads."""

import csv
import gzip
import io
import re
import unicodedata
from pathlib import Path

from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing, reading

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Commas occur in prose, so it takes this many to show that lines inside quotes are really rows.
_TELLING_COMMAS = 8


def read_text(path: Path) -> str:
    """With one kind of line ending, no line of spaces, and each accent one with its letter."""
    with reading(path, "a table"):
        text = _workbook(path) if path.suffix.lower() in WORKBOOK_SUFFIXES else _decoded(path)
    text = re.sub(r"\n[ \t]+(?=\n|\Z)", "\n", text.replace("\r\n", "\n").replace("\r", "\n"))
    return unicodedata.normalize("NFC", text)


def _decoded(path: Path) -> str:
    from charset_normalizer import from_bytes

    raw = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    if (found := from_bytes(raw, cp_isolation=ENCODINGS, threshold=1).best()) is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    return str(found)


def _workbook(path: Path) -> str:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: rows
            for name in book.sheet_names
            if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python())
        }
    if len(sheets) > 1:
        raise InputError(f"{path} has several sheets: {listing(sheets)}. Save the one with the table by itself.")
    text = io.StringIO()
    # A workbook has only floats, and a whole one is shown without its point.
    csv.writer(text, delimiter="\t").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for rows in sheets.values()
        for row in rows
    )
    return text.getvalue()


def with_proper_quotes(text: str, delimiter: str, width: int, name: str) -> str:
    """A quote that opens a cell and does not close it is text. One that would swallow rows is an error."""
    if '"' not in text:
        return text
    d = re.escape(delimiter)
    closing = rf'" *(?=[{d}\n]|\Z)'
    # As in DuckDB, a cell's opening quote may follow one space.
    # Whatever needs no attention: plain text, a quote inside a cell, and a quoted cell on one line.
    ordinary = re.compile(rf'(?:[^"]++|(?<=[^{d}\n])(?<![{d}\n] )"|"(?:[^"\n]++|"")*+{closing})*+')
    long_cell, bare_cell = re.compile(rf'"(?:[^"]++|"")*+{closing}'), re.compile(rf"[^{d}\n]*")
    parts, kept, at = [], 0, 0
    while (at := _end(ordinary, text, at)) < len(text):
        if cell := long_cell.match(text, at):
            _refuse_swallowed_rows(text, cell, delimiter, width, name)
            at = cell.end()
        else:
            end = _end(bare_cell, text, at)
            parts += [text[kept:at], '"', text[at:end].replace('"', '""'), '"']
            kept = at = end
    return "".join([*parts, text[kept:]]) if parts else text


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _refuse_swallowed_rows(text: str, cell: re.Match[str], delimiter: str, width: int, name: str) -> None:
    end = text.find("\n", cell.end())
    lines = list(filter(None, text[text.rfind("\n", 0, cell.start()) + 1 : end if end > 0 else None].split("\n")))
    rows = sum(line.count(delimiter) == width - 1 for line in lines)
    if rows >= max(2, 0.8 * len(lines)) and rows * (width - 1) >= (_TELLING_COMMAS if delimiter in ",;" else 1):
        first = text.count("\n", 0, cell.start()) + 1
        raise InputError(
            f"A quote opens on line {first:,} of {name} and closes on line {first + cell[0].count(chr(10)):,}, so "
            f"{len(lines):,} lines that look like rows would become one cell. Remove the stray quote, or double it "
            "inside a quoted cell."
        )
