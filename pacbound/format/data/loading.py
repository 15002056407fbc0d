"""From a dataset and a selection to a task. The same ones always give the same task.

The code for an option is imported only where that option is used, so that a verifier trusts no more than it runs.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data import identity, labels
from pacbound.format.data.builtin import BUILTIN
from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Request, Source
from pacbound.format.data.task import Examples, Selection, Task
from pacbound.format.losses import LOSSES
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath


def read_task(dataset: Any, data_dir: StrPath | None, selection: Selection, request: Request) -> Task:
    """`request` says what the prior needs of the data, and by which format's rules it is read."""
    source = open_source(dataset, data_dir, replace(request, label=selection.label, group=selection.group))
    # Groups that come with the arrays need no option to name them.
    if source.groups is not None and selection.group is None:
        selection = selection.model_copy(update={"group": "groups"})
    if request.text or selection.label is not None or selection.group is not None:
        from pacbound.format.data.options import check_options

        check_options(source, selection, request.text)
    rows = np.arange(len(source))
    if selection.duplicates == "drop":
        from pacbound.format.data.related import distinct_rows

        rows = distinct_rows(source)
    loss = LOSSES[selection.loss or "zero-one"]
    left_out, certified, y, classes, facts = (loss.targets or _split_and_labels)(source, rows, selection)
    used = np.concatenate([left_out, certified])
    form = source.fit(left_out)
    examples = Examples(source.prepare(form, used), y)
    if selection.shuffle_labels or selection.shuffle_pixels:
        from pacbound.format.data.controls import scrambled

        examples = scrambled(examples, used, len(source), len(classes), selection, "train")
    train = examples.part(slice(len(left_out), None))
    keys = identity.digests(source.identities(used, examples.x), examples.y)
    info = DatasetInfo(
        name=source.name,
        sha256=identity.fingerprint(keys, ordered=len(train) < len(rows)),
        format_version=request.format.version,
        kind=source.kind,
        classes=classes,
        repeats=identity.count_repeats(keys, len(left_out)),
        **loss.describe(y[: len(left_out)], train.y, len(classes), form, selection),
        options=selection.model_dump(mode="json", exclude_defaults=not request.format.spells_out),
        **vars(form),
    )
    prior = examples.part(slice(len(left_out))) if selection.prior_fraction else None
    return Task(info, train, prior, facts, _assumptions(source, selection, len(left_out), info), source, certified)


def reload_task(info: DatasetInfo, request: Request, dataset: Any = None, data_dir: StrPath | None = None) -> Task:
    """Read `dataset` with a certificate's selection, and fit its schema afresh. Only a built-in name is opened."""
    if dataset is None and not (info.kind == "builtin" and info.name in BUILTIN):
        raise InputError(f"This certificate is for {info.name}. Say where that is with --dataset.")
    selection = Selection.stored(info.options, "dataset.options")
    return read_task(info.name if dataset is None else dataset, data_dir, selection, request)


def _split_and_labels(source: Source, rows: np.ndarray, selection: Selection) -> tuple[Any, ...]:
    """The left-out rows, the certified ones, the class of each in that order, the classes, and the facts to pay for."""
    declared = selection.classes or source.classes
    # A prior must not depend on the certified rows at all, so with one the classes come from its split.
    ranged = not declared and source.labels.dtype.kind == "i" and not selection.prior_fraction
    left_out, certified = rows[:0], rows
    if source.needs_split or source.groups is not None or selection.train_size or not ranged:
        from pacbound.format.data.splits import split_rows

        left_out, certified = split_rows(source, rows, selection, fits_classes=not declared and not ranged)
    if ranged:
        return left_out, certified, *labels.classes_from_range(source, np.concatenate([left_out, certified]))
    from pacbound.format.data.class_names import listed_classes

    return left_out, certified, *listed_classes(source, declared, left_out, certified, selection), ()


def _assumptions(source: Source, selection: Selection, left_out: int, info: DatasetInfo) -> Assumptions:
    made: dict[str, Any] = {
        "raw-data": source.kind != "builtin",
        "declared-classes": bool(selection.classes),
        "prior-split" if selection.prior_fraction else "schema-split": left_out,
        "group-column" if source.has_columns else "groups": selection.group,
        "copies-dropped": selection.duplicates == "drop",
        "stated": selection.independent,
        "repeats": info.repeats,
        "subset": selection.train_size,
        "random-labels": selection.shuffle_labels,
        "permuted": selection.shuffle_pixels,
        "declared-loss": bool(selection.cap or selection.tolerance or selection.smoothing),
    }
    return source.assumptions | {code: None if value is True else value for code, value in made.items() if value}
