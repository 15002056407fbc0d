"""A table's cells, streamed through DuckDB. Its columns are c0, c1, ..., so no name in a file reaches a query."""

import glob
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from pacbound.data.layout import MISSING, Layout
from pacbound.errors import InputError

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
        {NOT_A_NUMBER!r}::DOUBLE)"""


_MACROS = (
    f"""CREATE MACRO category(cell) AS CASE WHEN cell IS NULL OR lower(trim(cell)) IN {MISSING}
        THEN '' ELSE lower(trim(replace(cell, chr(160), ' '))) END""",
    _number_macro("with_point", ".", ","),
    _number_macro("with_comma", ",", "."),
)


class Cells:
    """The view `cells`, whose rows come in the table's order in every query."""

    def __init__(self, name: str, table: Any, layout: Layout | None = None) -> None:
        """`table` is the path of a text file, with its layout, or of a Parquet file; or a data frame."""
        self.name, self._is_text = name, layout is not None
        self._way_out = "Check that it is whole, and has columns of numbers or text."
        if layout:
            self._way_out = "It must be UTF-8, with one kind of line ending and the same number of cells in every row."
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False, "memory_limit": "2GB"})
        with self._explained():
            self._database.execute("SET enable_progress_bar = false; SET temp_directory = ''")
            # A time can become a category, which must be spelt alike on every machine.
            self._database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
            for macro in _MACROS:
                self._database.execute(macro)
            if layout:
                self._check_width(layout.width)
            scan = self._scan(table, layout)
            described = self._database.execute(f"DESCRIBE FROM {scan}").fetchall()
            self._check_width(len(described))
            self.names: list[str] = [column[0] for column in described]
            self.typed = [bool(_NUMERIC_TYPE.fullmatch(column[1])) for column in described]
            columns = ", ".join(f"c{at}" for at in range(len(described)))
            # Spreadsheets write an empty line as a row of delimiters.
            filled = f"WHERE coalesce({columns}) IS NOT NULL" if layout else ""
            self._database.execute(f"CREATE VIEW cells AS FROM {scan} AS scan({columns}) {filled}")

    def _check_width(self, width: int) -> None:
        if width > MAX_COLUMNS:
            raise InputError(f"{self.name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Use an .npz file.")

    def _scan(self, table: Any, layout: Layout | None) -> str:
        if not isinstance(table, Path):
            self._database.register("frame", table)
            return "frame"
        path = quoted(glob.escape(str(table.absolute())))
        if layout is None:
            return f"read_parquet({path}, hive_partitioning = false)"
        columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(layout.width))
        return f"""read_csv({path}, auto_detect = false, hive_partitioning = false, columns = {{{columns}}},
            delim = {quoted(layout.delimiter)}, quote = '"', escape = '"', skip = {layout.titles},
            header = {layout.header is not None}, store_rejects = true)"""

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
        """DuckDB sets malformed lines aside, since it takes a line of spaces for one. Any other is an error."""
        blank = r"error_type = 'MISSING COLUMNS' AND regexp_full_match(csv_line, '\s+')"
        query = f"FROM reject_errors SELECT line, error_message WHERE ({blank}) IS NOT true ORDER BY line LIMIT 1"
        with self._explained():
            yield
            if self._is_text and (found := self._database.execute(query).fetchone()):
                raise InputError(f"Cannot read line {found[0]:,} of {self.name} ({found[1][:200]}). {self._way_out}")

    def text(self, at: int) -> str:
        return f"c{at}::VARCHAR"

    def category(self, at: int) -> str:
        return f"category({self.text(at)})"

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
