"""Images in folders, with one folder for each class."""

import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from pacbound.format.data.images.decoding import Images
from pacbound.format.data.related import grouped
from pacbound.format.data.source import Request
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.progress import log

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm")
# In order of preference.
TEST_FOLDERS = ("test", "val", "valid", "validation")
# Since format 2, these are also known by such names as Training, test_set and seg_train.
_STAGE = re.compile(
    r"(?:.*[-_ ])??(train|test|val|valid|validation|dev|eval|pred)(?:ing)?(?:[-_ ]?(?:set|data|images))?"
)
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def open_images(path: Path, request: Request) -> Images:
    try:
        if not request.labelled:
            return _images(path, _image_files(path) if path.is_dir() else [path], request)
        loosely = request.format.inspects_images
        folders = [folder for folder in _entries(path) if folder.is_dir()]
        parts = {_stage(folder, loosely): folder for folder in folders}
        others = (*TEST_FOLDERS, "dev", "eval", "pred") if loosely else TEST_FOLDERS
        if "train" not in parts or not parts.keys() <= {"train", *others}:
            return _classified(path, request)
        if len(parts) < len(folders) and loosely:
            raise InputError(f"{path} has several folders for one split: {listing(map(_name, folders))}. Merge them.")
        source, ungrouped = _classified(parts["train"], request), replace(request, group=None)
        source.name = path.resolve().name
        # A competition's test images have no labels.
        tests = (parts[name] for name in others if name in parts and not any(map(is_image, _entries(parts[name]))))
        source.test = next((_classified(test, ungrouped) for test in tests), None)
        return source
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _stage(folder: Path, loosely: bool) -> str:
    name = folder.name.lower()
    return found[1] if loosely and (found := _STAGE.fullmatch(name)) else name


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
    source.assumptions = {"folder-classes": None}
    if request.group:
        inside = (file.relative_to(each) for each, files in zip(classes, members, strict=True) for file in files)
        grouped(source, [_group(path, request.group) for path in inside])
    return source


def _group(path: Path, rule: str) -> str:
    """`path` starts inside a class's folder. `rule` is 'folder', or a pattern whose first group or match is the key."""
    try:
        found = re.search(r"^([^/]+)/" if rule == "folder" else rule, unicodedata.normalize("NFC", path.as_posix()))
    except re.error as error:
        raise InputError(f"--group '{rule}' is not a regular expression ({error}).") from error
    if not found:
        raise InputError(
            f"--group '{rule}' finds no group for the image {path}. Use 'folder' if each class has a folder for each "
            "group, or a regular expression that picks the group out of a file's name, such as '^[^_]+'."
        )
    return found[1 if found.re.groups else 0] or ""
