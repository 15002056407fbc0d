"""Labels that are numbers to predict."""

from typing import Any

import numpy as np

from pacbound.format.data.class_names import label_name
from pacbound.format.data.scaling import Scale
from pacbound.format.data.source import Form
from pacbound.format.data.splits import split_rows
from pacbound.format.data.task import Selection
from pacbound.format.support.errors import InputError

_LARGEST = 1e30


def split_and_targets(source: Any, rows: np.ndarray, selection: Selection) -> tuple[Any, ...]:
    """As for classes, of which there are none. A finished model needs no rows to fit a scale on."""
    left_out, certified = split_rows(
        source, rows, selection, fits_classes=False, fits_scale=not hasattr(source, "inner")
    )
    return left_out, certified, targets_of(source)[np.concatenate([left_out, certified])], (), ()


def target_scale(left_out: np.ndarray, form: Form) -> tuple[float, float] | None:
    """A finished model's answers are in the target's units already."""
    if "label_at" in (form.preparation or {}):
        return None
    scale = Scale.standard(left_out)
    return scale.centre, scale.spread


def targets_of(source: Any) -> np.ndarray:
    source = getattr(source, "inner", source)
    if getattr(source, "label", None):
        return numbers_in(source, source.label)
    return _finite(
        source, np.array([_number(label_name(source, each)) for each in source.labels.tolist()]), "The label"
    )


def numbers_in(table: Any, column: str) -> np.ndarray:
    """A column is read with the one decimal mark under which every cell is a number."""
    readings = table.numbers(column)
    whole = [each for each in readings if (abs(each) <= _LARGEST).all()]
    if len(whole) == 2 and len(differing := np.flatnonzero(whole[0] != whole[1])) and not table.separated_by_commas:
        raise InputError(
            f"'{column}' at {table.place(differing[0])} could be {whole[0][differing[0]]:g} or "
            f"{whole[1][differing[0]]:g}. Save the table with commas between its cells and with decimal points."
        )
    return _finite(table, max(readings, key=lambda each: (abs(each) <= _LARGEST).sum()), f"'{column}'")


def _finite(source: Any, values: np.ndarray, what: str) -> np.ndarray:
    if len(bad := np.flatnonzero(~(abs(values) <= _LARGEST))):
        raise InputError(
            f"{what} at {source.place(bad[0])} is not a number below {_LARGEST:g}. Mend or remove that row."
        )
    return values


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
