"""Immutable, validated data, and the JSON files that hold it."""

import math
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path

MAX_FILE_BYTES = 64 << 20
TOLERANCE = 1e-12

Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=2**53)]


def optional(description: str = "", **limits: Any) -> Any:
    """A field that is written only where it is used."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None, **limits)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def stored(cls, value: object, where: str) -> Self:
        """From a part of a certificate, which anyone may have written."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise InputError(f"The certificate is damaged (in {where}, {_first_problem(error)}).") from error


class Document(Record):
    """A record that is a file of its own, which anyone may have written."""

    # For messages: what such a file is called, and what to do about one that cannot be read.
    called: ClassVar[str]
    way_out: ClassVar[str] = ""

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    @classmethod
    def read(cls, path: StrPath) -> Self:
        try:
            with as_path(path).open("rb") as file:
                raw = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. {cls.way_out}".strip()) from error
        if len(raw) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, which is too large for a {cls.called}.")
        try:
            return cls.model_validate_json(raw.decode("utf-8-sig", errors="replace"), strict=True)
        except ValidationError as error:
            # With other faults as well, it is more likely another kind of file than a later one.
            faults = {p["type"] for p in error.errors()}
            if "missing" not in faults and any(p["loc"] == ("format_version",) for p in error.errors()):
                raise InputError(f"{path} has a format_version that this release cannot read. Upgrade it.") from error
            found = f"{path} is not a pacbound {cls.called} ({_first_problem(error)})."
            raise InputError(f"{found} {cls.way_out}".strip()) from error


def same(a: object, b: object) -> bool:
    """Equality, but for the last bits of a float, in which machines differ."""
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    return a == b


def _first_problem(error: ValidationError) -> str:
    """Where a document first departs from its model, and how."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc'])) or 'the file'}: {problem['msg']}"
