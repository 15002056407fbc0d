"""Choosing the reader for a file or a folder."""

import itertools
import os
import re
from pathlib import Path

from pacbound.format.data.builtin import BUILTIN
from pacbound.format.data.source import Request, Source
from pacbound.format.data.tables.tidying import WORKBOOK_SUFFIXES
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".jsonl", ".ndjson", *WORKBOOK_SUFFIXES)


def open_path(path: Path, request: Request) -> Source:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(f"There is no file or folder {path}. The built-in datasets are {listing(BUILTIN)}.")
    if parts := _parquet_files(path):
        from pacbound.format.data.tables.opening import open_parquet

        return open_parquet(path.resolve().name if path.is_dir() else path.name, parts, request, folder=path.is_dir())
    if path.is_file() and Path(path.name.lower().removesuffix(".gz")).suffix in TABLE_SUFFIXES:
        from pacbound.format.data.tables.opening import open_table

        return open_table(path, request)
    from pacbound.format.data.images.folders import is_image, open_images

    if path.is_dir() or (is_image(path) and not request.labelled):
        return open_images(path, request)
    raise InputError(
        f"{path} is not in a form that can be read. Give a .csv, .tsv, .xlsx, .jsonl, .parquet or .npz file, or a "
        "folder of images."
    )


def _parquet_files(path: Path) -> list[Path]:
    """A file, or the parts that Spark and others write into a folder, perhaps inside folders such as year=2020."""
    if not path.is_dir():
        return [path] * (path.suffix.lower() == ".parquet")
    entries = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "_"))]
    parts = [_parquet_files(entry) if entry.is_file() or "=" in entry.name else [] for entry in entries]
    if not (all(parts) or path.suffix.lower() == ".parquet"):
        return []
    # The parts of one table differ only in their numbers, unlike train.parquet and test.parquet.
    stems = {re.sub(r"[0-9a-f-]{32,}|\d+|=.*", "", entry.stem) for entry in itertools.compress(entries, parts)}
    if len(stems) > 1:
        raise InputError(f"{path} seems to hold several tables: {listing(entry.name for entry in entries)}. Name one.")
    return [file for files in parts for file in files]
