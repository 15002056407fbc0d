"""Images in folders, with one folder for each class."""

import os
import unicodedata
from pathlib import Path

import numpy as np

from pacbound.data.images import Images
from pacbound.data.source import Request
from pacbound.errors import InputError, listing
from pacbound.progress import log

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm")
# In order of preference.
TEST_FOLDERS = ("test", "val", "valid", "validation")
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def open_images(path: Path, request: Request) -> Images:
    try:
        if not request.labelled:
            return _images(path, _image_files(path) if path.is_dir() else [path], request)
        parts = {folder.name.lower(): folder for folder in _entries(path) if folder.is_dir()}
        if "train" not in parts or not parts.keys() <= {"train", *TEST_FOLDERS}:
            return _classified(path, request)
        source = _classified(parts["train"], request)
        source.name = path.resolve().name
        source.test = next((_classified(parts[name], request) for name in TEST_FOLDERS if name in parts), None)
        return source
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _name(path: Path) -> str:
    """The same on every system: macOS stores accents apart from their letters, and a name need not be UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(path.name).decode(errors="replace"))


def _entries(folder: Path) -> list[Path]:
    shown = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in _CLUTTER)
    return sorted(shown, key=lambda path: (_name(path), path.name))


def _files(folder: Path, visited: set[Path]) -> list[Path]:
    if folder.resolve() in visited:
        return []
    visited.add(folder.resolve())
    return [file for path in _entries(folder) for file in (_files(path, visited) if path.is_dir() else [path])]


def _image_files(folder: Path) -> list[Path]:
    files = _files(folder, set())
    if others := [file.name for file in files if not is_image(file)]:
        log.warning(
            f"These files in {folder} are not images in a known format, and are not used: {listing(others, 5)}."
        )
    return list(filter(is_image, files))


def _images(folder: Path, files: list[Path], request: Request) -> Images:
    if not files:
        raise InputError(f"There are no images in {folder}. They must end in one of {listing(IMAGE_SUFFIXES)}.")
    return Images(_name(folder.resolve()), list(map(str, files)), files.__getitem__, request)


def _classified(folder: Path, request: Request) -> Images:
    entries = _entries(folder)
    if loose := [path for path in entries if not path.is_dir() and is_image(path)]:
        raise InputError(f"{loose[0]} has no class. Put each image in a folder named for its class, inside {folder}.")
    classes = [path for path in entries if path.is_dir()]
    members = list(map(_image_files, classes))
    source = _images(folder, [file for files in members for file in files], request)
    source.labels = np.repeat(np.arange(len(classes)), list(map(len, members)))
    source.classes = tuple(map(_name, classes))
    source.assumptions = ("The classes are the folders' names, taken as declared without seeing the images.",)
    return source
