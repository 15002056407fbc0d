"""Labels and classes that are text, or that are listed instead of being a range of numbers."""

import re
import sys
from collections.abc import Iterable
from functools import cache
from itertools import compress, count

import numpy as np

from pacbound.format.data.source import Source
from pacbound.format.data.task import UNKNOWN, Selection
from pacbound.format.limits import MAX_CLASSES
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.progress import log

MAX_FRACTIONAL_CLASSES = 20
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


def label_text(value: object) -> str:
    """One spelling for 1, 1.0 and ' 1'."""
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def as_texts(y: np.ndarray, source: Source) -> np.ndarray:
    values = y.tolist()
    # Other values can be equal and still be spelt differently, as 1 and True are.
    texts = list(map(cache(label_text) if set(map(type, values)) == {str} else label_text, values))
    # The words for a missing value are labels like any other where they were given as text.
    for row in compress(count(), map({"", "None", "nan", "<NA>", "NaT"}.__contains__, texts)):
        if not (texts[row] and isinstance(values[row], str)):
            raise InputError(f"There is no label at {source.place(row)}. Give it one, or remove it.")
    return np.array(list(map(sys.intern, texts)), object)


def declared_classes(names: Iterable[str]) -> tuple[str, ...]:
    classes = tuple(map(label_text, names))
    if not 2 <= len(set(classes)) == len(classes) <= MAX_CLASSES or "" in classes:
        raise InputError(f"There must be 2 to {MAX_CLASSES:,} classes with different names, not: {listing(classes)}.")
    return classes


def fitted_classes(source: Source, rows: np.ndarray) -> tuple[str, ...]:
    """The labels that occur in the left-out rows."""
    names = sorted(map(str, set(source.labels[rows].tolist())))
    if len(names) == 1:
        raise one_class(f"the {len(rows):,} rows of {source.name} that were left out to find the classes", names[0])
    fractional = False
    if all(map(_NUMBER.fullmatch, names)):
        values = {name: float(name.replace(",", ".")) for name in names}
        names.sort(key=values.__getitem__)
        fractional = not all(value.is_integer() for value in values.values())
    if len(names) > min(max(10, len(rows) // 2), MAX_FRACTIONAL_CLASSES if fractional else MAX_CLASSES):
        raise InputError(
            f"{len(rows):,} rows of {source.name} have {len(names):,} different labels ({listing(names, 4)}), which "
            "looks like a continuous target or an ID. To predict it as a number, give --loss mae --cap C. "
            "Otherwise choose another --label, or list the classes with --classes."
        )
    return tuple(names)


def indices(source: Source, rows: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    """Each row's index into `classes`, or UNKNOWN."""
    labels = source.labels[rows].tolist()
    index = {name: position for position, name in enumerate(classes)}
    meaning = {label: index.get(label_name(source, label), UNKNOWN) for label in set(labels)}
    return np.array([meaning[label] for label in labels], np.int64)


def label_name(source: Source, label: int | str) -> str:
    if source.classes and isinstance(label, int) and 0 <= label < len(source.classes):
        return label_text(source.classes[label])
    return str(label)


def report_unknown(source: Source, rows: np.ndarray, y: np.ndarray, classes: tuple[str, ...]) -> None:
    unknown = rows[y == UNKNOWN]
    if not len(unknown):
        return
    names = listing((repr(label_name(source, label)) for label in dict.fromkeys(source.labels[unknown].tolist())), 5)
    found = f"{names}, first at {source.place(unknown[0])}. The classes are {listing(map(repr, classes))}"
    if len(unknown) == len(rows):
        raise InputError(f"No label in {source.name} matches a class: it has {found}. Spell them the same way.")
    log.warning(
        f"{len(unknown):,} of {len(rows):,} examples count as errors, because their labels are not classes: {found}. "
        "If you know the full list, give it with --classes."
    )


def listed_classes(
    source: Source, declared: tuple[str, ...] | None, left_out: np.ndarray, certified: np.ndarray, selection: Selection
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's class, for the left-out rows and then the certified ones, and the list of classes."""
    classes = declared_classes(declared) if declared else fitted_classes(source, left_out)
    y = indices(source, np.concatenate([left_out, certified]), classes)
    if not selection.shuffle_labels:
        report_unknown(source, certified, y[len(left_out) :], classes)
    return y, classes


def one_class(place: str, name: object) -> InputError:
    return InputError(
        f"Only one class, '{name}', was found in {place}. Check the labels; if another class exists but is "
        "rare, list them all with --classes."
    )
