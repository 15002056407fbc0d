"""From data options to a task. The same options and data always give the same task."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pacbound.files import StrPath
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data import controls, identity, labels
from pacbound.format.data.assumptions import data_assumptions
from pacbound.format.data.builtin.finding import BUILTIN
from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Form, Request, Resize, Source
from pacbound.format.data.splits import Split, split_rows
from pacbound.format.data.task import UNKNOWN, Examples, Task
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.settings import DataOptions

# The options that say which examples are certified, as opposed to where the files are.
RECORDED = (
    "label",
    "classes",
    "group",
    "duplicates",
    "independent",
    "train_size",
    "shuffle_labels",
    "shuffle_pixels",
    "prior_fraction",
)


@dataclass(frozen=True)
class Inputs:
    """New examples, ready for the classifier, and for each its file's path or its row's number from 1."""

    x: np.ndarray
    names: list[str]


@dataclass(frozen=True)
class _Fitted:
    """Everything that shapes the classifier, and the rows that it was and was not fitted on."""

    split: Split
    form: Form
    classes: tuple[str, ...]
    facts: tuple[int, ...]


def load_task(options: DataOptions, request: Request | None = None) -> Task:
    """Read, split and prepare a dataset. `request` says what the model needs of it, and by which format's rules."""
    request = replace(request or Request(), label=options.label, group=options.group)
    source = open_source(options.dataset, options.data_dir, request)
    # Groups that come with the arrays need no option to name them.
    if source.groups is not None and options.group is None:
        options = options.but(group="groups")
    _check_options(source, options, request.text)
    rows = _distinct_rows(source) if options.duplicates == "drop" else np.arange(len(source))
    fitted = _fit(source, rows, options)
    examples = _examples(source, fitted.split.rows, fitted, options, "train")
    left_out = len(fitted.split.left_out)
    train = examples.part(slice(left_out, None))
    labels.report_unknown(source, fitted.split.certified, train.y, fitted.classes)

    keys = identity.digests(examples)
    has_prior = options.prior_fraction is not None
    repeats = identity.count_repeats(keys, left_out)
    info = DatasetInfo(
        name=source.name,
        sha256=identity.fingerprint(keys, ordered=len(train) < len(rows)),
        format_version=request.version,
        kind=source.kind,
        input_shape=fitted.form.input_shape,
        input_dtype=fitted.form.input_dtype,
        classes=fitted.classes,
        repeats=repeats,
        majority_error=1 - int(np.bincount(train.y[train.y != UNKNOWN]).max()) / len(train),
        options=options.model_dump(mode="json", include=set(RECORDED), exclude_defaults=True),
        preparation=fitted.form.preparation,
    )
    return Task(
        info,
        train,
        test=_test_examples(source, fitted, options, request),
        prior=examples.part(slice(left_out)) if has_prior else None,
        facts=fitted.facts,
        assumptions=tuple(data_assumptions(source, options, left_out, repeats)),
        text_columns=partial(source.text_columns, fitted.form, fitted.split.certified),
    )


def reload_task(
    info: DatasetInfo, dataset: Any = None, data_dir: StrPath | None = None, resize: Resize | None = None
) -> Task:
    """Load `dataset` as a certificate says that it was loaded, fitting its schema afresh and fetching nothing.

    The caller compares the result's `info` with the certificate's. Only a built-in dataset is found by its name.
    """
    if dataset is None and not (info.kind == "builtin" and info.name in BUILTIN):
        raise InputError(f"This certificate is for {info.name}. Say where that is with --dataset.")
    if unknown := set(info.options) - set(RECORDED):
        raise InputError(f"The certificate is damaged: dataset.options cannot hold {min(unknown)!r}.")
    options = DataOptions.of(dataset=info.name if dataset is None else dataset, data_dir=data_dir, **info.options)
    image_side = None
    if info.kind == "images":
        from pacbound.format.data.images.decoding import ImageSchema

        image_side = _form(info).read(ImageSchema).image_side
    text = (info.preparation or {}).get("text") is not None
    rescale, version = info.preparation is not None, info.format_version
    return load_task(
        options,
        Request(text=text, resize=resize, image_side=image_side, version=version, rescale=rescale, download=False),
    )


def prepare_inputs(info: DatasetInfo, source: Any, resize: Resize | None = None) -> Inputs:
    """Prepare new data, labelled or not, exactly as the certified examples were."""
    form = _form(info)
    request = Request(resize=resize, version=info.format_version, labelled=False, download=False, form=form)
    opened = open_source(source, None, request)
    _check_alike(opened, info.kind)
    x = opened.prepare(form, np.arange(len(opened)))
    if info.options.get("shuffle_pixels"):
        controls.shuffle_pixels(x)
    return Inputs(x, [opened.row_name(row) for row in range(len(opened))])


def _form(info: DatasetInfo) -> Form:
    return Form(info.input_shape, info.input_dtype, info.preparation)


def _check_options(source: Source, options: DataOptions, text: bool) -> None:
    if text and source.kind != "table":
        raise InputError(f"A text model needs a table with a column of text, and {source.name} is not a table.")
    if options.label is not None and not source.has_columns:
        raise InputError(f"--label names a column, but {source.name} has no columns. Leave it out.")
    if options.group is not None and source.groups is None:
        raise InputError(f"--group finds no groups in {source.name}. In Python, give the data as (x, y, groups).")


def _check_alike(source: Source, kind: str) -> None:
    if (source.kind == "table") != (kind == "table"):
        wanted = "a table with the same columns" if kind == "table" else "arrays or images"
        raise InputError(f"{source.name} is not in the form of the certified data. Give {wanted}.")


def _fit(source: Source, rows: np.ndarray, options: DataOptions) -> _Fitted:
    declared = options.classes or source.classes
    # A prior must not depend on the certified rows at all, so with one the classes come from its split.
    charges = not declared and source.labels.dtype.kind == "i" and not options.prior_fraction
    split = split_rows(source, rows, options, fits_classes=not declared and not charges)
    facts: tuple[int, ...] = ()
    if declared:
        classes = labels.declared_classes(declared)
    elif charges:
        classes, facts = labels.classes_from_range(source, split.rows)
    else:
        classes = labels.fitted_classes(source, split.left_out)
    return _Fitted(split, source.fit(split.left_out), classes, facts)


def _distinct_rows(source: Source) -> np.ndarray:
    """Copies are dropped before the split, so that none lands on both sides."""
    rows = np.arange(len(source))
    sample = split_rows(source, rows, DataOptions.of(), fits_classes=False).left_out
    # Groups are separate draws, so rows of two groups are never copies of one.
    kinds = labels.codes(source.labels) + len(source) * (0 if source.groups is None else source.groups)
    keys = identity.digests(Examples(source.contents(sample), kinds))
    distinct = rows[identity.first_copies(keys) == rows]
    log.info(f"Dropped {len(rows) - len(distinct):,} repeats from the {len(rows):,} examples of {source.name}.")
    return distinct


def _examples(source: Source, rows: np.ndarray, fitted: _Fitted, options: DataOptions, purpose: str) -> Examples:
    x = source.prepare(fitted.form, rows)
    if options.shuffle_pixels:
        controls.shuffle_pixels(x)
    if options.shuffle_labels:
        return Examples(x, controls.random_labels(len(source), len(fitted.classes), purpose)[rows])
    return Examples(x, labels.indices(source, rows, fitted.classes))


def _test_examples(train: Source, fitted: _Fitted, options: DataOptions, request: Request) -> Examples | None:
    source = train.test
    if options.test_dataset is not None:
        source = open_source(options.test_dataset, options.data_dir, replace(request, group=None, form=fitted.form))
        source = source.test or source
        _check_alike(source, train.kind)
    if source is None:
        return None
    if source.classes is None and source.labels.dtype.kind == "i" and train.kind == "builtin":
        source.classes = train.classes
    rows = np.arange(len(source))
    examples = _examples(source, rows, fitted, options, "test")
    labels.report_unknown(source, rows, examples.y, fitted.classes)
    return examples
