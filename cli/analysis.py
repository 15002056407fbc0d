"""pacbound compress-filters and analyze."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

import pacbound
from pacbound.analysis.options import AnalysisOptions, CompressionOptions

from . import terminal
from .options import Json, out_option, with_options

if TYPE_CHECKING:
    from pacbound.analysis.records import Analysis, Compression
    from pacbound.reporting.shell import Section

Subject = Annotated[
    Path | None,
    typer.Argument(help="A certificate. Without one, give --model, --weights and --dataset.", metavar="REPORT"),
]
Out = Annotated[Path | None, out_option("Where to save the result, as JSON.")]


@with_options(CompressionOptions)
def compress_filters(report: Subject = None, out: Out = None, as_json: Json = False, **options: Any) -> None:
    """Compress a trained network's convolutional filters with Algorithm 8, and measure what is lost."""
    with terminal.working():
        result = pacbound.compress_filters(report, out=out, **options)
    from pacbound.reporting.analysis_tables import compression_sections

    _show(result, compression_sections(result), out, as_json)


@with_options(AnalysisOptions)
def analyze(report: Subject = None, out: Out = None, as_json: Json = False, **options: Any) -> None:
    """Measure why a network compresses: cushions, smoothness and Rademacher complexity. These certify nothing."""
    with terminal.working():
        result = pacbound.analyze(report, out=out, **options)
    from pacbound.reporting.analysis_tables import analysis_sections

    _show(result, analysis_sections(result), out, as_json)


def _show(result: "Analysis | Compression", sections: "Sequence[Section]", out: Path | None, as_json: bool) -> None:
    from pacbound.reporting import analysis_tables, shell

    if as_json:
        terminal.emit(result.to_json())
        return
    terminal.say(analysis_tables.lead(result), "bold")
    terminal.say(result.notice, "yellow")
    for section in sections:
        terminal.say(f"\n{section.title}", "bold")
        for block in section.blocks:
            if not isinstance(block, shell.TextTable):
                terminal.say(block)
                continue
            table = Table(box=None, show_header=bool(block.header), header_style="dim")
            for position, name in enumerate(block.header):
                table.add_column(name, justify="right" if position else "left", overflow="fold")
            for row in block.rows:
                table.add_row(*map(terminal.plain, row))
            terminal.stdout.print(table)
    if out:
        terminal.say(f"\nSaved the {result.kind} to {out}.")
