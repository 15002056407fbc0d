"""Options that a source may have no use for."""

from pacbound.format.data.source import Source
from pacbound.format.data.task import Selection
from pacbound.format.support.errors import InputError


def check_options(source: Source, selection: Selection, text: bool) -> None:
    if text and source.kind != "table":
        raise InputError(f"A text model needs a table with a column of text, and {source.name} is not a table.")
    if selection.label is not None and not source.has_columns:
        raise InputError(f"--label names a column, but {source.name} has no columns. Leave it out.")
    if selection.group is not None and source.groups is None:
        raise InputError(f"--group finds no groups in {source.name}. In Python, give the data as (x, y, groups).")
