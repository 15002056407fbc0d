"""A finished model's answers, and reading them from a table in place of running it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pacbound.format.data.tables.choosing import choose_column
from pacbound.format.data.tables.source import TableSource
from pacbound.format.data.targets import numbers_in
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing, reading


@dataclass(frozen=True)
class Answers:
    """At least one of the first two is there. Without labels, the answer is the class with the highest score."""

    labels: np.ndarray | None
    # Probabilities or logits, with a column for each of `names`. Without names, the columns are numbered from 0.
    scores: np.ndarray | None = None
    names: Sequence[Any] | None = None
    # Whether a class may also be known by its column's number.
    numbered: bool = False


class ReadingColumns:
    """Stands for a model whose answers are a column of the table, and perhaps its probability for one class."""

    def __init__(self, prediction: str | None, score: str | None, positive: str | None) -> None:
        self.prediction, self.score, self.positive = prediction, score, positive
        self.name = f"column:{prediction or score}"

    def columns(self, table: TableSource) -> list[str]:
        named = filter(None, (self.prediction, self.score))
        found = [choose_column(table.name, table.filled, "--prediction", name) for name in named]
        if table.label in found:
            raise InputError(f"--label and --prediction both name '{table.label}'.")
        return found

    def numbers(self, table: TableSource) -> np.ndarray:
        return numbers_in(table, self.columns(table)[0])

    def answers(self, table: TableSource, rows: np.ndarray, classes: Sequence[str]) -> Answers:
        self.columns(table)
        labels = table.column(self.prediction)[rows] if self.prediction else None
        if self.score is None:
            return Answers(labels)
        texts = np.char.replace(table.column(self.score)[rows].astype(str), ",", ".")
        with reading(f"the column '{self.score}'", "probabilities"):
            chance = texts.astype(np.float64)
            if not ((chance >= 0) & (chance <= 1)).all():
                raise ValueError("some are not between 0 and 1")
        others = [name for name in classes if name != self.positive]
        if len(classes) != 2 or len(others) != 1:
            raise InputError(f"--score needs two classes, with --positive naming one of them: {listing(classes)}.")
        return Answers(labels, np.stack([1 - chance, chance], axis=1), [*others, self.positive])
