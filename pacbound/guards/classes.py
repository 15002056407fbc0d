"""The guards reason about classes and errors. Numbers and documents are given stand-ins for both."""

from dataclasses import replace
from typing import Any

import numpy as np

from pacbound.format.data.task import Examples, Task

_QUANTILES = 0.25, 0.5, 0.75


def as_classes(task: Task) -> Task:
    """A class is a quarter of the targets. For documents it is a quarter by length, which near-copies share."""
    if task.info.classes:
        return task
    source: Any = task.source
    documents = task.info.kind == "documents"
    values = source.tokens[task.rows] if documents else task.train.y
    edges = np.quantile(values, _QUANTILES)

    def binned(part: Examples | None) -> Examples | None:
        return part and Examples(part.x, np.searchsorted(edges, part.y))

    info = task.info.model_copy(update={"classes": tuple(map(str, range(len(edges) + 1)))})
    train = Examples(task.train.x, np.searchsorted(edges, values))
    return replace(task, info=info, train=train, prior=binned(task.prior), test=binned(task.test))
