"""Choosing the reader for a dataset that is not plainly arrays."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pacbound.format.data.arrays import Arrays
from pacbound.format.data.builtin import BUILTIN
from pacbound.format.data.related import grouped
from pacbound.format.data.source import Request, Source
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path


def open_other(dataset: Any, data_dir: StrPath | None, request: Request) -> Source:
    if isinstance(dataset, str) and dataset in BUILTIN:
        return _reader("builtin.finding:open_builtin")(dataset, data_dir, request)
    if isinstance(dataset, str) and dataset.startswith("hf:"):
        return _reader("hub_datasets:open_hub")(dataset, request)
    if isinstance(dataset, StrPath):
        return _reader("paths:open_path")(as_path(dataset), request)
    if isinstance(dataset, tuple) and len(dataset) == 3 and request.labelled:
        return grouped(open_other(dataset[:2], data_dir, replace(request, group=None)), dataset[2])
    x, y = dataset if isinstance(dataset, tuple) and len(dataset) == 2 else (dataset, None)
    if hasattr(x, "columns"):
        return _reader("tables.opening:open_frame")("DataFrame", x, y, request)
    if y is not None or (not request.labelled and (hasattr(x, "shape") or isinstance(x, list))):
        return Arrays("arrays", x, y, request)
    if hasattr(x, "__getitem__") and hasattr(x, "__len__") and not hasattr(x, "shape") and not isinstance(x, dict):
        return _reader("items:open_items")(x, request)
    raise InputError(
        f"A {type(x).__name__} alone is not a dataset. Give a name, a path, a tuple (x, y), a DataFrame, "
        "or a torch Dataset that has a length."
    )


def _reader(place: str) -> Callable[..., Source]:
    return pkgutil.resolve_name(f"{__package__}.{place}")
