"""A table's cells, streamed through DuckDB. Its columns are c0, c1, ..., so no name in a file reaches a query."""

import glob
import io
import re
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np

from pacbound.format.data.tables.layout import MISSING, Layout
from pacbound.format.limits import MAX_ROWS
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError

MAX_COLUMNS = 10_000
BATCH_CELLS = 1 << 17
# Stands for a cell that is neither a number nor missing.
NOT_A_NUMBER = -sys.float_info.max
_NUMERIC_TYPE = re.compile(r"[A-Z]*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _number_macro(name: str, point: str, thousands: str) -> str:
    """Numbers as spreadsheets show them: $1,234.50, 12%, (3.5), 1 234,5."""
    bare = r"regexp_replace(replace(cell, chr(8722), '-'), '[\s\p{Zs}\p{Sc}%''’]', '', 'g')"  # noqa: RUF001
    signed = rf"regexp_replace({bare}, '^\((.*)\)$', '-\1')"
    pattern = rf"[-+]?(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})([{point}]\d*)?([eE][-+]?\d+)?"
    plain = f"replace(replace({signed}, '{thousands}', ''), '{point}', '.')"
    return f"""CREATE MACRO {name}(cell) AS coalesce(
        CASE WHEN NOT contains(cell, '{thousands}') THEN try_cast(replace(cell, '{point}', '.') AS DOUBLE) END,
        CASE WHEN category(cell) = '' THEN 'NaN'::DOUBLE
             WHEN regexp_full_match({signed}, '{pattern}') THEN try_cast({plain} AS DOUBLE) END,
        truth(cell),
        {NOT_A_NUMBER!r}::DOUBLE)"""


_TRUTH = "CREATE OR REPLACE MACRO truth(cell) AS ({})::DOUBLE"
_MACROS = (
    _TRUTH.format("NULL"),
    f"""CREATE MACRO category(cell) AS CASE WHEN cell IS NULL OR lower(trim(cell)) IN {MISSING}
        THEN '' ELSE lower(trim(replace(cell, chr(160), ' '))) END""",
    _number_macro("with_point", ".", ","),
    _number_macro("with_comma", ",", "."),
)


def _path(path: Path) -> str:
    return quoted(glob.escape(str(path.absolute())))


def _csv_scan(path: Path, layout: Layout) -> str:
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(layout.width))
    return f"""read_csv({_path(path)}, auto_detect = false, hive_partitioning = false, columns = {{{columns}}},
        delim = {quoted(layout.delimiter)}, quote = '"', escape = '"', skip = {layout.titles},
        header = {layout.header is not None}, store_rejects = true)"""


class Cells:
    """The view `cells`, whose rows come in the table's order in every query."""

    def __init__(self, name: str, scan: str, layout: Layout | None = None, frame: Any = None) -> None:
        """`scan` is the SQL that reads the table. A text file has a layout."""
        self.name, self._is_text, self._harmless = name, layout is not None, "false"
        # Where commas separate the cells, one inside a number is not its decimal mark.
        self._marks = ".," if layout and layout.delimiter != "," else "."
        self._way_out = "Check that it is whole, and has columns of numbers or text."
        if layout:
            self._way_out = "It must have the same number of cells in every row."
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False, "memory_limit": "2GB"})
        with self._explained():
            self._database.execute("SET enable_progress_bar = false; SET temp_directory = ''")
            # A time can become a category, which must be spelt alike on every machine.
            self._database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
            for macro in _MACROS:
                self._database.execute(macro)
            if layout:
                self._check_width(layout.width)
            if frame is not None:
                self._database.register(scan, frame)
            described = self._database.execute(f"DESCRIBE FROM {scan}").fetchall()
            self._check_width(len(described))
            self.names: list[str] = [column[0] for column in described]
            self.typed = [bool(_NUMERIC_TYPE.fullmatch(column[1])) for column in described]
            # In JSON Lines, a column of mixed types keeps the quotes around its text.
            self._mixed = [column[1] == "JSON" and scan.startswith("read_ndjson") for column in described]
            columns = ", ".join(f"c{at}" for at in range(len(described)))
            # Spreadsheets write an empty line as a row of delimiters.
            filled = f"WHERE coalesce({columns}) IS NOT NULL" if layout else ""
            self._database.execute(f"CREATE VIEW cells AS FROM {scan} AS scan({columns}) {filled}")
        self._given = frame
        # DuckDB renames the second column of a name.
        self.given_names = [str(each) for each in getattr(frame, "columns", ()) if isinstance(each, str)]

    @classmethod
    def of_text(cls, name: str, text: str, layout: Layout) -> Self:
        """DuckDB reads the table several times, from a private copy that lasts as long as the result."""
        folder = tempfile.TemporaryDirectory(prefix="pacbound-")
        copy = Path(folder.name, "table.csv")
        try:
            with copy.open("w", encoding="utf-8", errors="replace", newline="") as file:
                file.writelines(text[at : at + (1 << 24)] for at in range(0, len(text), 1 << 24))
        except OSError as error:
            raise InputError(f"Cannot copy {name} to {folder.name}: {error.strerror}. Set TMPDIR.") from error
        cells = cls(name, _csv_scan(copy, layout), layout)
        weakref.finalize(cells, folder.cleanup)
        return cells

    @classmethod
    def of_strict_file(cls, path: Path, layout: Layout) -> Self:
        cells = cls(path.name, _csv_scan(path, layout), layout)
        # DuckDB takes a line of spaces for a row that is too short.
        cells._harmless = r"error_type = 'MISSING COLUMNS' AND regexp_full_match(csv_line, '\s+')"
        return cells

    @classmethod
    def of_parquet(cls, name: str, parts: Sequence[Path], *, partitioned: bool) -> Self:
        # Without the union, every part would be cast to the first one's types.
        options = f"hive_partitioning = {partitioned}, union_by_name = {len(parts) > 1}"
        return cls(name, f"read_parquet([{', '.join(map(_path, parts))}], {options})")

    @classmethod
    def of_json_lines(cls, path: Path) -> Self:
        options = "sample_size = -1, records = true, map_inference_threshold = -1, field_appearance_threshold = 0"
        return cls(path.name, f"read_ndjson({_path(path)}, hive_partitioning = false, {options})")

    @classmethod
    def of_frame(cls, name: str, frame: Any) -> Self:
        return cls(name, "frame", frame=frame)

    def _check_width(self, width: int) -> None:
        if width > MAX_COLUMNS:
            raise InputError(f"{self.name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Use an .npz file.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, UnicodeError) as error:
            # The rest of DuckDB's message is the query, or advice on options that the user does not have.
            lines = re.split("Possible|LINE 1:", str(error))[0].strip().splitlines()[:4]
            cause = "; ".join(line[:200] for line in lines if line.strip())
            raise InputError(f"Cannot read {self.name} as a table ({cause}). {self._way_out}") from error

    @contextmanager
    def _scanning(self) -> Iterator[None]:
        """DuckDB sets malformed lines aside, and the first is reported."""
        query = f"FROM reject_errors SELECT line, error_message WHERE ({self._harmless}) IS NOT true ORDER BY 1 LIMIT 1"
        with self._explained():
            yield
            if self._is_text and (found := self._database.execute(query).fetchone()):
                raise InputError(f"Cannot read line {found[0]:,} of {self.name} ({found[1][:200]}). {self._way_out}")

    def text(self, at: int) -> str:
        return f"(c{at} ->> '$')" if self._mixed[at] else f"c{at}::VARCHAR"

    def read_truth_as_numbers(self) -> None:
        """From here on, true is 1 and false is 0."""
        self._database.execute(_TRUTH.format("CASE lower(trim(cell)) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"))

    def categories(self, columns: Sequence[int]) -> str:
        return f"[category(cell) FOR cell IN [{', '.join(map(self.text, columns))}]::VARCHAR[]]"

    def numbers(self, columns: Sequence[int], decimal: str) -> str:
        """A list, with NaN or NULL where a cell is missing, and NOT_A_NUMBER where it is text."""
        parse = "with_comma" if decimal == "," else "with_point"
        if any(self.typed[at] for at in columns):
            cells = (f"c{at}::DOUBLE" if self.typed[at] else f"{parse}({self.text(at)})" for at in columns)
            return f"[{', '.join(cells)}]"
        # With the macro written out for each column, planning would take the square of the table's width.
        return f"[{parse}(cell) FOR cell IN [{', '.join(map(self.text, columns))}]::VARCHAR[]]"

    def stream(self, expressions: Sequence[str]) -> Iterator[list[tuple[Any, ...]]]:
        with self._scanning():
            result = self._database.execute(f"SELECT {', '.join(expressions)} FROM cells")
            while batch := result.fetchmany(max(1, BATCH_CELLS // len(self.names))):
                yield batch

    def frame(self, names: Sequence[str]) -> Any:
        """A pandas frame as it was given, or else with the types that pandas would give the same file."""
        import pandas as pd

        if isinstance(self._given, pd.DataFrame):
            return self._given
        with self._scanning():
            frame = self._database.execute("FROM cells").df().set_axis(names, axis=1)
        if not self._is_text:
            return frame
        text = frame.to_csv(index=False)
        readings = (
            pd.read_csv(io.StringIO(text), decimal=mark, skip_blank_lines=False, low_memory=False)
            for mark in self._marks
        )
        return max(readings, key=lambda reading: reading.select_dtypes("number").shape[1]).set_axis(names, axis=1)

    def columns(self, expressions: Sequence[str]) -> list[np.ndarray]:
        """Whole, which is three times as fast as `stream`. They must have no NULL."""
        named = ", ".join(f"{each} AS v{at}" for at, each in enumerate(expressions))
        with self._scanning():
            found = self._database.execute(f"SELECT {named} FROM cells LIMIT {MAX_ROWS + 1}").fetchnumpy()
        storage.check_size(found["v0"].shape, object, self.name)
        return list(map(np.asarray, found.values()))

    def hashes(self, columns: Sequence[int]) -> list[np.ndarray]:
        return self.columns([f"hash({self.text(at)})" for at in columns])

    def sample(self, rows: Sequence[int]) -> list[tuple[str, float, float]]:
        """Every cell of these rows, in the table's order: as a category, and as a number with a point or a comma."""
        width = len(self.names)
        with self._scanning():
            return self._database.execute(
                f"""WITH picked AS MATERIALIZED (
                    SELECT position, [{", ".join(map(self.text, range(width)))}] AS texts
                    FROM (SELECT row_number() OVER () - 1 AS position, * FROM cells)
                    WHERE position IN ({", ".join(map(str, rows))}))
                SELECT category(cell), with_point(cell), with_comma(cell)
                FROM (SELECT position, unnest(texts) AS cell, unnest(range({width})) AS place FROM picked)
                ORDER BY position, place"""
            ).fetchall()
