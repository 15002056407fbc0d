"""What every reader offers: rows, their labels, and a way to prepare inputs that is fitted on named rows only."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import ValidationError

from pacbound.core.certificate import Record
from pacbound.errors import InputError

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Form:
    """How rows become inputs. These are the fields of the same names in `DatasetInfo`."""

    input_shape: tuple[int, ...]
    input_dtype: Literal["uint8", "float32", "int64"]
    preparation: dict[str, Any] | None = None

    def read(self, schema: type[R]) -> R:
        """The preparation, which may come from a certificate that anyone wrote."""
        try:
            return schema.model_validate(self.preparation)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, ("dataset.preparation", *problem["loc"])))
            raise InputError(f"The certificate is damaged ({place}: {problem['msg']}).") from error

    def check(self, fits: bool) -> None:
        if not fits:
            raise InputError("The certificate is damaged: dataset.preparation does not give its input shape and type.")


@dataclass(frozen=True)
class Request:
    """What the caller has declared about the data."""

    label: str | None = None
    group: str | None = None
    text: bool = False
    image_side: int | None = None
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

    def row_name(self, row: int) -> str:
        return str(row + 1)

    def place(self, row: int) -> str:
        return f"row {row + 1} of {self.name}"


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Names for a message, which stays short however many there are."""
    texts = [str(name)[:60] for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")
