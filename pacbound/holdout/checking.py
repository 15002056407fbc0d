"""Checks on a finished model that can be run: that it is one classifier, and was not fitted on these rows."""

from typing import Any

import numpy as np
from torch import nn

from pacbound.format import evaluation
from pacbound.format.finished.asking import Asking
from pacbound.format.finished.source import AnswerSchema
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError
from pacbound.guards.fitted_on import refuse_fitted_on

_ASKED_AGAIN, _LOOKED_AT = 24, 200


def check_model(asking: Asking, source: Any, schema: AnswerSchema, rows: np.ndarray, answers: np.ndarray) -> None:
    """Refuse a model that shows it was fitted on these rows, or whose answer depends on what else it is asked."""
    labels = source.labels[rows] if len(source.labels) else None
    if hasattr(asking.model, "predict") and source.kind != "images":
        refuse_fitted_on(asking.model, asking.as_expected(source.inputs(schema, rows)), labels)
    if isinstance(asking.model, nn.Module) and schema.classes:
        _refuse_probability(asking, source.inputs(schema, rows[:_LOOKED_AT]))
    sample = Stream(0, "asked again").permutation(len(rows))[:_ASKED_AGAIN]
    again = [source.prepare(schema.form(), rows[part]) for part in np.split(sample, [2, 4, 6]) if len(part)]
    before, after = (
        evaluation.predict(np.asarray, np.split(each, 2, axis=1)[0], None)
        for each in (answers[sample], np.concatenate(again))
    )
    moved = not np.allclose(
        answers[sample, 1], np.concatenate(again)[:, 1], 1e-3, 1e-3 * answers[sample, 1].std(), True
    )
    if ((before.classes != after.classes) & ~before.near_tie).any() if schema.classes else moved:
        raise InputError(
            f"{asking.name} gives another answer when it is asked again among other rows, so it is not one classifier. "
            "Look for randomness, or for scaling or ranking within a batch."
        )


def _refuse_probability(asking: Asking, inputs: Any) -> None:
    """A single output whose sigmoid cannot be seen would be taken for a logit, and so always for the second class."""
    first, *others = np.asarray(asking(inputs).scores).T
    if len(others) == 1 and not first.any() and ((others[0] >= 0) & (others[0] <= 1)).all():
        raise InputError(
            f"The one output of {asking.name} is always between 0 and 1, but does not come straight from a sigmoid. "
            "Return a logit, or give a function that returns the class."
        )
