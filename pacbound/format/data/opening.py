"""Choosing the reader for whatever was given as a dataset."""

import itertools
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pacbound.files import StrPath, as_path
from pacbound.format.data.arrays import Arrays, as_array
from pacbound.format.data.builtin import file_formats
from pacbound.format.data.builtin.finding import BUILTIN, open_builtin
from pacbound.format.data.labels import codes
from pacbound.format.data.source import Request, Source
from pacbound.format.data.tables.tidying import WORKBOOK_SUFFIXES
from pacbound.format.support.errors import InputError, listing

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".jsonl", ".ndjson", *WORKBOOK_SUFFIXES)


def open_source(dataset: Any, data_dir: Path | None, request: Request) -> Source:
    source = _open(dataset, data_dir, request)
    if request.resize and isinstance(source, Arrays):
        from pacbound.format.data.images.decoding import from_arrays

        return from_arrays(source, request)
    return source


def _open(dataset: Any, data_dir: Path | None, request: Request) -> Source:
    if isinstance(dataset, str) and dataset in BUILTIN:
        return open_builtin(dataset, data_dir, request)
    if isinstance(dataset, str) and dataset.startswith("hf:"):
        from pacbound.format.data.hub_datasets import open_hub

        return open_hub(dataset, request)
    if isinstance(dataset, StrPath):
        return _open_path(as_path(dataset), request)
    if isinstance(dataset, tuple) and len(dataset) == 3 and request.labelled:
        return _grouped(_open(dataset[:2], data_dir, replace(request, group=None)), dataset[2])
    x, y = dataset if isinstance(dataset, tuple) and len(dataset) == 2 else (dataset, None)
    if hasattr(x, "columns"):
        from pacbound.format.data.tables.opening import open_frame

        return open_frame("DataFrame", x, y, request)
    if y is not None or (not request.labelled and (hasattr(x, "shape") or isinstance(x, list))):
        return Arrays("arrays", x, y, request)
    if hasattr(x, "__getitem__") and hasattr(x, "__len__") and not hasattr(x, "shape") and not isinstance(x, dict):
        from pacbound.format.data.items import open_items

        return open_items(x, request)
    raise InputError(
        f"A {type(x).__name__} alone is not a dataset. Give a name, a path, a tuple (x, y), a DataFrame, "
        "or a torch Dataset that has a length."
    )


def _open_path(path: Path, request: Request) -> Source:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(f"There is no file or folder {path}. The built-in datasets are {listing(BUILTIN)}.")
    if path.is_file() and path.suffix.lower() == ".npz":
        return _open_npz(path, request)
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


def _grouped(source: Source, groups: Any) -> Source:
    values = as_array(groups, "The groups")
    if values.shape != (len(source),):
        raise InputError(f"{source.name} has {len(source):,} examples, but groups of shape {values.shape}.")
    source.groups = codes(values.astype(str))
    return source


def _open_npz(path: Path, request: Request) -> Source:
    names = {name.lower(): name for name in file_formats.npz_names(path)}

    def part(suffix: str) -> Source | None:
        x, y = names.get(f"x{suffix}"), names.get(f"y{suffix}")
        if not request.labelled and len(names) == 1:
            [x] = names.values()
        if not x or (request.labelled and not y):
            return None
        labels = file_formats.read_npz(path, y) if y and request.labelled else None
        return Arrays(path.name, file_formats.read_npz(path, x), labels, request)

    # As test data or new data, a file with both parts stands for its test part.
    source = next(filter(None, map(part, ("", "_test", "_train") if request.form else ("", "_train"))), None)
    if source is None:
        raise InputError(f"{path} has the arrays {listing(names.values())}. Name them x and y, or x_train and y_train.")
    if request.form is None:
        source.test = part("_test")
    if request.group:
        if request.group.lower() not in names:
            raise InputError(f"{path} has no array '{request.group}' for --group. It has: {listing(names.values())}.")
        return _grouped(source, file_formats.read_npz(path, names[request.group.lower()]))
    return source
