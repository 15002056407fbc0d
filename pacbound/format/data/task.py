"""What every source of data becomes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pacbound.format.certificate import DatasetInfo

# The label of an example whose class is not in the task's list. Every classifier errs on it.
UNKNOWN = -1


@dataclass(frozen=True)
class Examples:
    """Inputs `x` of shape (n, ...), and labels `y` as int64 indices into the classes, or UNKNOWN.

    `x` is uint8 for pixels, which a model gets divided by 255; float32, used as it is; or int64 for tokens.
    Images are (channels, height, width). `x` may be a memory map larger than memory, so take it in batches.
    """

    x: np.ndarray
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def part(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.x[rows], self.y[rows])


@dataclass(frozen=True)
class Task:
    info: DatasetInfo
    # The certified examples: n is their number.
    train: Examples
    test: Examples | None = None
    # With a prior fraction: the split that a prior may be fitted on, which shares no row with `train`.
    prior: Examples | None = None
    # Facts that were read off the certified rows, such as a number of classes. The message pays for them.
    facts: tuple[int, ...] = ()
    # What was taken as fixed without seeing the certified examples, in sentences.
    assumptions: tuple[str, ...] = ()
    # Reads a table's columns that are not numbers again, as a hash for each certified row. No classifier gets these.
    text_columns: Callable[[], dict[str, np.ndarray]] = dict

    @property
    def numeric_columns(self) -> list[str]:
        """For a table, the names of the first features."""
        preparation: Any = self.info.preparation or {}
        return [number["column"] for number in preparation.get("numbers", ())]
