"""Command-line options, made from the fields of the library's, so that each has one name and one meaning everywhere."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import Field
from pydantic.fields import FieldInfo

from pacbound.settings import DataDir, Device, Options, OwnProjector, flag, given

Command = Callable[..., None]

Report = Annotated[Path, typer.Argument(help="A certificate.", metavar="REPORT", show_default=False)]
Config = Annotated[
    str | None, typer.Option(help="A preset's name or a TOML file of options. Flags override it.", metavar="NAME")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else, on stdout.")]


class GivenAgain(Options):
    """What the certificate rests on"""

    dataset: Any = Field(None, description="The certified data, unless it is built in.")
    data_dir: DataDir = None
    model: Any = Field(None, description="The certificate's model, unless it is built in.")
    projector: OwnProjector = None
    tokenizer: str | None = Field(None, description="A language model's tokenizer, unless that is bytes or its own.")
    unlabelled: Any = Field(None, description="The unlabelled examples, if the certificate has some.")
    backbone: str | None = Field(None, description="With unlabelled examples: the surrogate's backbone, if it has one.")
    prior_weights: Path | None = Field(None, description="The prior's weights, unless they lie beside the certificate.")
    device: Device = "auto"


def out_option(description: str) -> Any:
    return typer.Option(help=description, metavar="PATH", show_default=False)


def with_options(options: type[Options], *only: str, lists: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each field, under the heading of the class that adds it.

    Only those that were given arrive, as text for the library to validate. Those in `lists` take several values.
    """
    groups = [group for group in reversed(options.__mro__) if issubclass(group, Options)]
    added = {
        name: _parameter(name, field, next(g.__doc__ for g in groups if name in g.model_fields), name in lists)
        for name, field in options.model_fields.items()
        if name in only or not only
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapped(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in added}
            command(**arguments, **given(flags))

        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        signature = wrapped.__signature__ = inspect.Signature([*own, *added.values()])  # type: ignore[attr-defined]
        wrapped.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        return wrapped

    return decorate


def _parameter(name: str, field: FieldInfo, heading: str | None, several: bool) -> inspect.Parameter:
    optional = typing.get_origin(field.annotation) in (typing.Union, types.UnionType)
    kinds = typing.get_args(field.annotation) if optional else (field.annotation,)
    choices = [
        choice for kind in kinds if typing.get_origin(kind) is typing.Literal for choice in typing.get_args(kind)
    ]
    sentences = [field.description, choices and f"One of: {', '.join(choices)}."]
    if field.default not in (None, False, {}, ()) or type(field.default) is int:
        sentences.append(f"Default: {field.default[0] if isinstance(field.default, tuple) else field.default}.")
    metavar = next((word for kind, word in ((int, "N"), (float, "X"), (Path, "PATH")) if kind in kinds), "TEXT")
    option = typer.Option(
        flag(name),
        help=" ".join(map(str, filter(None, sentences))),
        metavar=metavar + ",..." * several,
        show_default=False,
        rich_help_panel=heading,
    )
    kind = bool if bool in kinds else str
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
