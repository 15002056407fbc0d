"""What every reader offers: rows, their labels, and a way to prepare inputs that is fitted on named rows only."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from pacbound.format.certificate import FORMAT, Format
from pacbound.format.support.errors import InputError, first_problem
from pacbound.format.support.records import Record

# From an RGB image to 8-bit pixels, as (3, height, width).
Resize = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Form:
    """How rows become inputs. These are the fields of the same names in `DatasetInfo`."""

    input_shape: tuple[int, ...]
    input_dtype: Literal["uint8", "float32", "int64"]
    preparation: dict[str, Any] | None = None

    def read[R: Record](self, schema: type[R]) -> R:
        """The preparation, which may come from a certificate that anyone wrote."""
        try:
            return schema.model_validate(self.preparation)
        except ValidationError as error:
            raise InputError(f"The certificate is damaged (in dataset.preparation, {first_problem(error)}).") from error

    def check(self, fits: bool) -> None:
        if not fits:
            raise InputError("The certificate is damaged: dataset.preparation does not give its input shape and type.")


@dataclass(frozen=True)
class Request:
    """What the caller has declared about the data."""

    label: str | None = None
    group: str | None = None
    text: bool = False
    # A pretrained network's own resizing and cropping. Format 1 squeezed every image to one `image_side` instead.
    resize: Resize | None = None
    image_side: int | None = None
    version: Format = FORMAT
    rescale: bool = True
    download: bool = True
    labelled: bool = True
    # For test data and new data: the form that was fitted on the training data.
    form: Form | None = None


class Source(ABC):
    name: str
    kind: Literal["builtin", "arrays", "table", "images"]
    # Integers or text, one for each row. Empty when the request was for unlabelled data.
    labels: np.ndarray = np.zeros(0, np.int64)
    # An integer for each row, equal within a group.
    groups: np.ndarray | None = None
    has_columns: bool = False
    # Class names that come with the data, such as folder names. Integer labels are then indices into them.
    classes: tuple[str, ...] | None = None
    # Whether `fit` looks at its rows, which must then be left out of n.
    needs_split: bool = True
    assumptions: tuple[str, ...] = ()
    test: "Source | None" = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fit(self, rows: np.ndarray) -> Form:
        """Choose the form from these rows alone. They come in random order, so the first few are a fair sample."""

    @abstractmethod
    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        """A new array of these rows' inputs. Each is a function of its own row and the form."""

    def contents(self, sample: np.ndarray) -> np.ndarray:
        """An array with a row for each example, equal only where two inputs are the same. `sample` is as for `fit`."""
        return self.prepare(self.fit(sample), np.arange(len(self)))

    def text_columns(self, form: Form, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def row_name(self, row: int) -> str:
        return str(row + 1)

    def place(self, row: int) -> str:
        return f"row {row + 1} of {self.name}"
