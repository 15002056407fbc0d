"""The pacbound command."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from pacbound.errors import DivergedError, PacboundError

from . import analysis, certify, process, sweeping, terminal, use

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for heading, commands in {
    "Certify": (certify.compute, certify.verify, sweeping.sweep, sweeping.report, certify.schema),
    "Use a certified classifier": (use.predict, use.export),
    "Diagnose": (analysis.compress_filters, analysis.analyze),
}.items():
    for command in commands:
        app.command(rich_help_panel=heading)(command)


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
