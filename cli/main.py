"""The pacbound command."""

import ctypes
import platform
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from pacbound.errors import DivergedError, PacboundError

from . import analysis, certify, sweeping, terminal, use

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    certify.compute,
    certify.verify,
    *sweeping.COMMANDS,
    use.predict,
    use.export,
    *analysis.COMMANDS,
    certify.schema,
):
    app.command()(command)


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


def _keep_freed_memory() -> None:
    """By default glibc hands each batch's tensors back to the kernel, and faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def main() -> None:
    _keep_freed_memory()
    try:
        app(prog_name="pacbound")
    except (PacboundError, OSError, MemoryError) as error:
        terminal.note(f"Error: {str(error) or 'there is not enough memory.'}", "red")
        sys.exit(1 if isinstance(error, DivergedError) else 2)
