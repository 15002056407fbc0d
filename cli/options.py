"""Command-line options, made from the fields of `Settings` so that each has one name and one meaning everywhere."""

import inspect
import typing
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from pacbound.settings import DataOptions, MessageOptions, ModelOptions, TrainingOptions, flag

Command = Callable[..., None]

Report = Annotated[Path, typer.Argument(help="A certificate.", metavar="REPORT", show_default=False)]
Config = Annotated[str | None, typer.Option(help="A preset's name or a TOML file of options. Flags override it.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else, on stdout.")]


def with_options(*names: str, lists: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command that takes `**options` these options, or all of them. One that is left out arrives as None.

    Values arrive as text, which `Settings` validates. Those in `lists` are shown as taking several.
    """

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [
            _parameter(name, field, str(group.__doc__), name in lists, brief=bool(names))
            for group in (DataOptions, ModelOptions, MessageOptions, TrainingOptions)
            for name, field in group.model_fields.items()
            if name in names or not names
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return command

    return decorate


def _parameter(name: str, field: Any, panel: str, several: bool, brief: bool) -> inspect.Parameter:
    kinds = [field.annotation, *typing.get_args(field.annotation)]
    choices = [
        choice for kind in kinds if typing.get_origin(kind) is typing.Literal for choice in typing.get_args(kind)
    ]
    metavar = next((word for kind, word in ((int, "N"), (float, "X"), (Path, "PATH")) if kind in kinds), "TEXT")
    description = field.description + (f" One of: {', '.join(choices)}." if choices else "")
    shown = field.default not in (None, False, {}) or type(field.default) is int
    option = typer.Option(
        flag(name),
        help=description.replace(" Searched if left out.", "") if brief else description,
        metavar=None if bool in kinds else metavar + ",..." * several,
        show_default=str(field.default) if shown and not brief else False,
        rich_help_panel=None if brief else panel,
    )
    kind = bool if bool in kinds else str
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
