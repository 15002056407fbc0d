"""Finding a built-in dataset on disk, or else downloading it."""

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pacbound.format.data.arrays import Arrays
from pacbound.format.data.builtin.catalogue import DATASETS, DIGITS, Pair
from pacbound.format.data.source import Request, Source
from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import as_path
from pacbound.format.support.places import cache_dir

DIGITS_TRAIN = 1437


def open_builtin(name: str, data_dir: Path | None, request: Request) -> Source:
    if name == "digits":
        classes, shape, pairs = DIGITS, (1, 8, 8), _digits()
    else:
        root = as_path(data_dir or os.environ.get("PACBOUND_DATA_DIR") or cache_dir())
        classes, shape, pairs = DATASETS[name].classes, DATASETS[name].shape, _find(name, root, request.download)
    sources = []
    for x, y in pairs:
        if x.shape[1:] != shape or x.dtype != np.uint8 or not np.isin(y, range(len(classes))).all():
            raise InputError(f"The files of {name} do not hold {shape} images of {len(classes)} classes. Replace them.")
        source = Arrays(name, x, y, request)
        source.kind, source.classes = "builtin", classes
        source.assumptions = {"built-in-data": name}
        sources.append(source)
    train, test = sources
    train.test = test
    return train


def _find(name: str, root: Path, download: Callable[..., None] | None) -> tuple[Pair, Pair]:
    dataset = DATASETS[name]
    folders = [root / name, *(root / folder for folder in dataset.folders)]
    # MNIST and Fashion-MNIST have the same file names, so only a folder's name tells which of them it holds.
    if name.replace("-", "") in (
        path.name.lower().replace("-", "") for path in (root.resolve(), root.resolve().parent)
    ):
        folders += [root, root / "raw"]
    if found := next(filter(None, map(dataset.read, folders)), None):
        return found
    by_hand = (
        f"Put {', '.join(dataset.checksums)} from {dataset.mirrors[0]} in {root / name}, "
        "or name the folder that has the dataset with --data-dir."
    )
    if download:
        download(dataset.mirrors, dataset.checksums, root / name, by_hand)
        if found := dataset.read(root / name):
            return found
    raise InputError(f"{name} is not in {root}. {by_hand}")


def _digits() -> tuple[Pair, Pair]:
    # Importing sklearn.datasets takes a second; finding its file takes no time.
    spec = importlib.util.find_spec("sklearn")
    if not spec or not spec.origin:
        raise InputError("digits comes with scikit-learn. Run: pip install scikit-learn")
    table = np.loadtxt(Path(spec.origin).parent / "datasets/data/digits.csv.gz", np.int64, delimiter=",")
    x, y = (table[:, :-1] * 255 // 16).astype(np.uint8).reshape(-1, 1, 8, 8), table[:, -1]
    train, test = map(np.sort, np.split(Stream(SPLIT_SEED, "digits").permutation(len(y)), [DIGITS_TRAIN]))
    return (x[train], y[train]), (x[test], y[test])
