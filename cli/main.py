"""The pacbound command."""

import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from pacbound import process
from pacbound.format.support.errors import PacboundError
from pacbound.training.runtime.divergence import DivergedError

from . import analysis, certify, sweeping, terminal, use


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


def _with_bare_switches(parameters: list[Any]) -> list[Any]:
    """Typer shows a switch as taking a <bool>, which it does not. That goes for its own --help too."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for heading, commands in {
    "Certify": (certify.compute, certify.certify, certify.verify, sweeping.sweep, sweeping.report, certify.schema),
    "Use a certified classifier": (use.predict, use.export),
    "Diagnose": (analysis.compress_filters, analysis.analyze),
}.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=heading)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        terminal.say(f"pacbound {version('pacbound')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Prove how well a neural network generalizes, with no test set."""


def main() -> None:
    process.tune()
    try:
        app(prog_name="pacbound")
    except (PacboundError, OSError, MemoryError) as error:
        terminal.note(f"Error: {str(error) or 'there is not enough memory.'}", "red")
        sys.exit(1 if isinstance(error, DivergedError) else 2)
