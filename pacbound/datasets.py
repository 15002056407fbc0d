"""The data of a new run: a task with its test examples, downloaded if need be."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pacbound import download
from pacbound.format.data import controls
from pacbound.format.data.class_names import indices, report_unknown
from pacbound.format.data.loading import read_task
from pacbound.format.data.new_examples import check_alike
from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Form, Request
from pacbound.format.data.targets import targets_of
from pacbound.format.data.task import Examples, Selection, Task
from pacbound.format.seeds import Stream
from pacbound.settings import DataOptions

_FEWEST_TESTED = 500


def selection_of(options: DataOptions) -> Selection:
    chosen: dict[str, Any] = {name: getattr(options, name, None) for name in Selection.model_fields}
    if chosen["tokenizer"] and Path(chosen["tokenizer"]).exists():
        chosen["tokenizer"] = Path(chosen["tokenizer"]).resolve().name
    if chosen["loss"] == "zero-one":
        chosen["loss"] = None
    return Selection(**chosen)


def load_task(options: DataOptions, request: Request | None = None) -> Task:
    request = replace(request or Request(), download=download.fetch)
    selection = selection_of(options)
    task = read_task(options.dataset, options.data_dir, selection, request)
    form, classes, source = Form.of(task.info), task.info.classes, task.source.test
    if options.test_dataset is not None:
        source = open_source(options.test_dataset, options.data_dir, replace(request, label=options.label, form=form))
        source = source.test or source
    if source is None:
        return task
    check_alike(source, task.info)
    if source.classes is None and source.labels.dtype.kind == "i" and task.info.kind == "builtin":
        source.classes = task.source.classes
    rows = np.arange(len(source))
    if request.format.holds_out and (request.resize or request.text):
        # A pretrained network is slow, and no bound depends on these.
        rows = Stream(0, "test examples").sample(len(source), max(_FEWEST_TESTED, len(task.train) // 5))
    if not classes:
        y = np.zeros(len(rows), np.int64) if source.kind == "documents" else targets_of(source)[rows]
        return replace(task, test=Examples(source.prepare(form, rows), y))
    test = Examples(source.prepare(form, rows), indices(source, rows, classes))
    test = controls.scrambled(test, rows, len(source), len(classes), selection, "test")
    report_unknown(source, rows, test.y, classes)
    return replace(task, test=test)
