"""Opening each kind of table: text, workbooks, JSON Lines, Parquet and data frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pacbound.format.data.source import Request
from pacbound.format.data.tables import tidying
from pacbound.format.data.tables.database import Cells
from pacbound.format.data.tables.layout import Layout, find_layout, strict_sample
from pacbound.format.data.tables.source import TableSource, known_schema
from pacbound.format.support.progress import log


def open_table(path: Path, request: Request) -> TableSource:
    if path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return TableSource(Cells.of_json_lines(path), request)
    schema = known_schema(path.name, request)
    names = schema.used if schema else [name for name in (request.label, request.group) if name]
    single = not request.labelled and (schema is None or len(names) == 1)

    def layout_of(text: str) -> Layout:
        header = schema is None or schema.header
        return find_layout(
            path, text, names, may_have_header=header, single=single, tidied=request.format.tidies_tables
        )

    # Format 1 gives a file to DuckDB as it is.
    if not request.format.tidies_tables:
        cells = Cells.of_strict_file(path, layout := layout_of(strict_sample(path)))
    else:
        layout = layout_of(text := tidying.read_text(path))
        text = tidying.with_proper_quotes(text, layout.delimiter, layout.width, path.name)
        cells = Cells.of_text(path.name, text, layout)
    if layout.titles:
        log.info(f"The table in {path.name} starts on line {layout.titles + 1}; what is above it is taken as a title.")
    if layout.header is None and schema is None:
        log.info(f"{path.name} has no header, so its columns are called column1 to column{layout.width}.")
    return TableSource(cells, request, layout)


def open_parquet(name: str, parts: Sequence[Path], request: Request, *, folder: bool) -> TableSource:
    return TableSource(Cells.of_parquet(name, parts, partitioned=folder), request)


def open_frame(name: str, frame: Any, y: Any, request: Request) -> TableSource:
    if type(frame).__module__.startswith("pandas"):
        frame = _plain(frame)
    return TableSource(Cells.of_frame(name, frame), request, y=y)


def _plain(frame: Any) -> Any:
    """DuckDB has no sparse columns, periods or intervals."""
    import pandas as pd

    frame = frame.copy(deep=False)
    for at, kind in enumerate(frame.dtypes):
        held = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
        if isinstance(kind, pd.SparseDtype):
            frame.isetitem(at, frame.iloc[:, at].sparse.to_dense())
        elif isinstance(held, pd.PeriodDtype | pd.IntervalDtype):
            frame.isetitem(at, frame.iloc[:, at].astype("string"))
    return frame
