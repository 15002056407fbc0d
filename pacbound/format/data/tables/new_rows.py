"""New data and test data must mean what the certified table meant, however it is written."""

from collections.abc import Sequence

import numpy as np

from pacbound.format.data.tables.columns import NUMERIC_SHARE, Sample, TableSchema
from pacbound.format.data.tables.database import NOT_A_NUMBER
from pacbound.format.support.errors import InputError


def decimal_mark(schema: TableSchema, samples: Sequence[Sample], table: str) -> str:
    """The mark under which more cells are numbers. Where either will do, the certified range must not object."""
    by_column = {sample.column: sample for sample in samples}
    columns = [(number, by_column[number.column]) for number in schema.numbers]
    own, other = schema.decimal, ".,".replace(schema.decimal, "")
    with_own, with_other = (sum(len(sample.values(mark)) for _, sample in columns) for mark in (own, other))
    if with_own != with_other:
        return own if with_own > with_other else other
    for number, sample in columns:
        low, high = number.scale.low, number.scale.high
        fit = [np.sum((low <= sample.values(mark)) & (sample.values(mark) <= high)) for mark in (own, other)]
        if 2 * fit[0] < fit[1]:
            example = next((text for text in sample.texts if "." in text or "," in text), "")
            raise InputError(
                f"'{example}' in column '{number.column}' of {table} could mean two numbers, and with the certified "
                f"table's decimal mark ({own}) it is far outside that table's range. Write it with that mark."
            )
    return own


def refuse_text_for_numbers(schema: TableSchema, samples: Sequence[Sample], mark: str, table: str) -> None:
    """A few such cells are missing values, as they were in the certified table."""
    numeric = {number.column for number in schema.numbers}
    for sample in (sample for sample in samples if sample.column in numeric):
        odd, filled = np.flatnonzero(sample.numbers[mark] == NOT_A_NUMBER), sum(map(bool, sample.texts))
        mixed_marks = any(len(sample.values(each)) > len(sample.values(mark)) for each in ".,")
        if len(odd) and (mixed_marks or len(odd) > min(filled - 1, (1 - NUMERIC_SHARE) * filled + 2 * filled**0.5)):
            raise InputError(
                f"Column '{sample.column}' of {table} has text such as '{sample.texts[odd[0]][:60]}', where the "
                f"certified table had numbers, with '{schema.decimal}' as the decimal mark. Write it as that was."
            )
