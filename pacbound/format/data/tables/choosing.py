"""Which of a table's columns --label or --group means."""

from collections.abc import Sequence

from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing

LABEL_NAMES = ("label", "class", "target")


def choose_column(table: str, columns: Sequence[str], option: str, choice: str) -> str:
    positions = {str(position): column for position, column in enumerate(columns, 1)}
    choices = positions | {"first": columns[0], "last": columns[-1]} | {column: column for column in columns}
    alike = [column for column in columns if column.casefold() == choice.casefold()]
    if choice not in choices and len(alike) == 1:
        return alike[0]
    if choice not in choices:
        raise InputError(
            f"{table} has no column '{choice}'. Its columns are: {listing(columns, 40)}. Choose one with {option}."
        )
    return choices[choice]


def choose_label(table: str, columns: Sequence[str], choice: str | None) -> str:
    usual = [column for column in columns if column.lower() in LABEL_NAMES]
    if choice is None and len(usual) != 1:
        raise InputError(
            f"Which column of {table} is the label? Its columns are: {listing(columns, 40)}. "
            "Choose one with --label: a name, a position from 1, first or last."
        )
    return choose_column(table, columns, "--label", usual[0] if choice is None else choice)
