"""What every source of data becomes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.source import Source
from pacbound.format.limits import MAX_CONTEXT
from pacbound.format.support.records import Record, optional

# The label of an example whose class is not in the task's list. Every classifier errs on it.
UNKNOWN = -1


@dataclass(frozen=True)
class Examples:
    """Inputs `x` of shape (n, ...), and labels `y` as int64 indices into the classes, UNKNOWN, or float64 targets.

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
    # With a prior fraction: the split that a prior may be fitted on, which shares no row with `train`.
    prior: Examples | None
    # Facts that were read off the certified rows, such as a number of classes. The message pays for them.
    facts: tuple[int, ...]
    assumptions: Assumptions
    # What the examples were read from, and its rows that are certified.
    source: Source
    rows: np.ndarray
    # No bound depends on these, so verifying leaves them out.
    test: Examples | None = None


class Selection(Record):
    """The options that say which examples are certified. Format 1 leaves out those that have these values."""

    label: str | None = None
    classes: tuple[str, ...] | None = None
    group: str | None = None
    duplicates: Literal["keep", "drop"] | None = None
    independent: bool = False
    train_size: int | None = Field(default=None, ge=1)
    shuffle_labels: bool = False
    shuffle_pixels: bool = False
    prior_fraction: float | None = Field(default=None, gt=0, lt=1)
    loss: str | None = optional()
    cap: float | None = optional(gt=0, le=1e30)
    tolerance: float | None = optional(gt=0, le=1e30)
    smoothing: float | None = optional(ge=1e-9, lt=1)
    tokenizer: str | None = optional()
    context: int | None = optional(ge=2, le=MAX_CONTEXT)
