"""What every reader offers: rows, their labels, and a way to prepare inputs that is fitted on named rows only."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import DatasetInfo
from pacbound.format.support.records import Record
from pacbound.format.versions import LATEST, Format

# From an RGB image to 8-bit pixels, as (3, height, width).
Resize = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Form:
    """How rows become inputs. These are the fields of the same names in `DatasetInfo`."""

    input_shape: tuple[int, ...]
    input_dtype: Literal["uint8", "float32", "int64"]
    preparation: dict[str, Any] | None = None

    @classmethod
    def of(cls, info: DatasetInfo) -> Self:
        return cls(info.input_shape, info.input_dtype, info.preparation)

    def read[R: Record](self, schema: type[R]) -> R:
        return schema.stored(self.preparation, "dataset.preparation")


@dataclass(frozen=True)
class Request:
    """What the caller has declared about the data."""

    label: str | None = None
    group: str | None = None
    text: bool = False
    # A pretrained network's own resizing and cropping. Format 1 squeezed every image to one `image_side` instead.
    resize: Resize | None = None
    image_side: int | None = None
    format: Format = LATEST
    rescale: bool = True
    # Fetches a built-in dataset that is not on disk. Without it nothing is downloaded.
    download: Callable[..., None] | None = None
    labelled: bool = True
    # Reads the data in place of `open_source`, as a finished model's answers.
    opener: Callable[..., "Source"] | None = None
    # For test data and new data: the form that was fitted on the training data.
    form: Form | None = None


class Source(ABC):
    name: str
    kind: Literal["builtin", "arrays", "table", "images", "documents"]
    # Integers or text, one for each row. Empty when the request was for unlabelled data.
    labels: np.ndarray = np.zeros(0, np.int64)
    # For each row, an integer that is equal within a group, and the group's name.
    groups: np.ndarray | None = None
    group_names: np.ndarray | None = None
    has_columns: bool = False
    # Class names that come with the data, such as folder names. Integer labels are then indices into them.
    classes: tuple[str, ...] | None = None
    # Whether `fit` looks at its rows, which must then be left out of n.
    needs_split: bool = True
    assumptions: Assumptions
    test: "Source | None" = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fit(self, rows: np.ndarray) -> Form:
        """Choose the form from these rows alone. They come in random order, so the first few are a fair sample."""

    @abstractmethod
    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        """A new array of these rows' inputs. Each is a function of its own row and the form."""

    @abstractmethod
    def contents(self, sample: np.ndarray) -> np.ndarray:
        """An array with a row for each example, equal only where two inputs are the same. `sample` is as for `fit`."""

    def identities(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """What the fingerprint covers of these rows, which have just been prepared as `x`."""
        return x

    def row_name(self, row: int) -> str:
        return str(row + 1)

    def place(self, row: int) -> str:
        return f"row {row + 1} of {self.name}"
