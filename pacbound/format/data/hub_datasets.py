"""Hugging Face datasets, from the hub or from a local folder."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from pacbound.format.data.images.decoding import Images
from pacbound.format.data.labels import as_labels
from pacbound.format.data.related import grouped
from pacbound.format.data.source import Request, Source
from pacbound.format.data.tables.choosing import choose_column, choose_label
from pacbound.format.data.tables.opening import open_frame
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.libraries import require
from pacbound.format.support.paths import as_path


def open_hub(name: str, request: Request) -> Source:
    """`name` is hf:NAME, hf:NAME:CONFIG or hf:FOLDER."""
    parts = _load(name, bool(request.download))
    # As test data or new data, a dataset with both parts stands for its test part.
    part = next((part for part in (("test", "train") if request.form else ("train",)) if part in parts), None)
    if part is None:
        raise InputError(f"{name} has no split called train. Its splits are: {listing(parts)}.")
    source = _open(name, parts[part], request)
    if request.form is None:
        tests = (
            _open(name, parts[part], replace(request, group=None)) for part in ("test", "validation") if part in parts
        )
        # A test split whose labels are withheld has -1 for each.
        source.test = next((test for test in tests if (test.labels != -1).any()), None)
    return source


@contextmanager
def _offline(offline: bool) -> Iterator[None]:
    settings: list[Any] = [require("datasets.config", "hf"), require("huggingface_hub.constants", "hf")]
    before = [module.HF_HUB_OFFLINE for module in settings]
    try:
        for module in settings:
            module.HF_HUB_OFFLINE |= offline
        yield
    finally:
        for module, value in zip(settings, before, strict=True):
            module.HF_HUB_OFFLINE = value


def _load(name: str, download: bool) -> dict[str, Any]:
    datasets = require("datasets", "hf")
    place = name.removeprefix("hf:")
    folder = as_path(place)
    try:
        with _offline(not download or folder.is_dir()):
            if (folder / "dataset_dict.json").is_file() or (folder / "state.json").is_file():
                loaded = datasets.load_from_disk(str(folder))
            else:
                loaded = datasets.load_dataset(*([str(folder)] if folder.is_dir() else place.split(":", 1)))
    # The library's errors share no base class.
    except Exception as error:
        way_out = "Check the name and the connection" if download else "It is not downloaded here: fetch it first"
        raise InputError(f"Cannot load {name} ({error}). {way_out}, or give a local copy as hf:FOLDER.") from error
    return loaded if isinstance(loaded, dict) else {"train": loaded}


def _open(name: str, dataset: Any, request: Request) -> Source:
    datasets = require("datasets", "hf")
    columns, features = dataset.column_names, dataset.features
    named = [column for column in columns if isinstance(features[column], datasets.ClassLabel)]
    pictures = [column for column in columns if isinstance(features[column], datasets.Image)]
    label = None
    if request.labelled:
        label = choose_label(name, columns, request.label or (named[0] if len(named) == 1 else None))
    if len(pictures) > 1:
        raise InputError(f"{name} has several columns of images: {listing(pictures)}. Keep one, in a local copy.")
    if pictures:
        table = dataset.with_format("arrow")[:]
        source: Source = _images(name, table[pictures[0]], request)
        source.has_columns = True
        if label:
            source.labels = as_labels(table[label].to_numpy(), source)
        if request.group:
            grouped(source, table[choose_column(name, columns, "--group", request.group)].to_numpy())
    else:
        source = open_frame(name, dataset.with_format("arrow")[:], None, replace(request, label=label))
    if label in named:
        source.labels, source.classes = source.labels.astype(np.int64), tuple(features[label].names)
        source.assumptions |= {"dataset-classes": None}
    return source


def _images(name: str, column: Any, request: Request) -> Images:
    def image(row: int) -> Path | IO[bytes]:
        stored = column[row].as_py() or {}
        return io.BytesIO(stored["bytes"]) if stored.get("bytes") else Path(stored.get("path") or "")

    return Images(name, [str(row + 1) for row in range(len(column))], image, request)
