"""Opening whatever was given as a dataset. Only the reader that it needs is loaded, and so has to be trusted."""

from dataclasses import replace
from typing import Any

import numpy as np

from pacbound.format.data.arrays import Arrays
from pacbound.format.data.source import Request, Source
from pacbound.format.support.paths import StrPath, as_path


def open_source(dataset: Any, data_dir: StrPath | None, request: Request) -> Source:
    if request.opener:
        source = request.opener(dataset, data_dir, replace(request, opener=None))
    elif isinstance(dataset, tuple) and len(dataset) == 2 and isinstance(dataset[0], np.ndarray):
        source = Arrays("arrays", dataset[0], dataset[1], request)
    elif isinstance(dataset, StrPath) and as_path(dataset).suffix.lower() == ".npz" and as_path(dataset).is_file():
        from pacbound.format.data.npz import open_npz

        source = open_npz(as_path(dataset), request)
    else:
        from pacbound.format.data.readers import open_other

        source = open_other(dataset, data_dir, request)
    if request.resize and isinstance(source, Arrays):
        from pacbound.format.data.images.decoding import from_arrays

        return from_arrays(source, request)
    return source
