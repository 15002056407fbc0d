"""pacbound compress-filters and analyze."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from pacbound.analysis import api
from pacbound.analysis.options import AnalysisOptions, CompressionOptions
from pacbound.settings import Options, flag

from . import terminal
from .options import Command, Json, with_options

if TYPE_CHECKING:
    from pacbound.analysis.records import Analysis, Compression
    from pacbound.reporting.shell import Section

Subject = Annotated[
    Path | None,
    typer.Argument(help="A certificate. Without one, give --model, --weights and --dataset.", metavar="REPORT"),
]
Out = Annotated[Path | None, typer.Option(help="Where to save the result, as JSON.")]
Weights = Annotated[Path | None, typer.Option(help="Trained weights for --model, in place of a certificate.")]
_SHARED = ("dataset", "data_dir", "test_dataset", "label", "classes", "model", "prior_weights", "device")


def _option(options: type[Options], name: str, metavar: str, description: str) -> Any:
    """The value arrives as text, or as None if it is left out, and `options` validates it."""
    default = options.model_fields[name].default
    shown = ",".join(map(str, default)) if isinstance(default, tuple) else default is not None and str(default)
    return typer.Option(flag(name), help=description, metavar=metavar, show_default=shown)


@with_options(*_SHARED)
def compress_filters(
    report: Subject = None,
    epsilon: Annotated[str | None, _option(CompressionOptions, "epsilon", "X,...", "Error parameters to try.")] = None,
    eta: Annotated[str | None, _option(CompressionOptions, "eta", "X", "The failure probability.")] = None,
    constant: Annotated[str | None, _option(CompressionOptions, "constant", "X", "The factor Q in k.")] = None,
    examples: Annotated[str | None, _option(CompressionOptions, "examples", "N", "The most examples to run.")] = None,
    seed: Annotated[str | None, _option(CompressionOptions, "seed", "N", "Fixes the subspace and the draws.")] = None,
    weights: Weights = None,
    out: Out = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Compress a trained network's convolutional filters with Algorithm 8, and measure what is lost."""
    options |= {"epsilon": epsilon, "eta": eta, "constant": constant, "examples": examples, "seed": seed}
    with terminal.working():
        result = api.compress_filters(report, weights=weights, out=out, **options)
    from pacbound.reporting.analysis_tables import compression_sections

    _show(result, compression_sections(result), out, as_json)


@with_options(*_SHARED)
def analyze(
    report: Subject = None,
    examples: Annotated[str | None, _option(AnalysisOptions, "examples", "N", "The most examples to measure.")] = None,
    zeta: Annotated[str | None, _option(AnalysisOptions, "zeta", "X", "The fraction that Corollary 6.4 drops.")] = None,
    gamma: Annotated[
        str | None,
        _option(AnalysisOptions, "gamma", "X", "The margin. By default a tenth of the positive ones are less."),
    ] = None,
    noise: Annotated[str | None, _option(AnalysisOptions, "noise", "X", "Relative noise, for smoothness.")] = None,
    probes: Annotated[str | None, _option(AnalysisOptions, "probes", "N", "The size of a Jacobian's sketch.")] = None,
    sign_draws: Annotated[str | None, _option(AnalysisOptions, "sign_draws", "N", "Fits to random signs.")] = None,
    constants: Annotated[
        str | None, typer.Option(help="For a discrete bottleneck: constants that you know, as in alpha=1,lipschitz=2.")
    ] = None,
    seed: Annotated[str | None, _option(AnalysisOptions, "seed", "N", "Fixes the sketches, noise and signs.")] = None,
    weights: Weights = None,
    out: Out = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Measure why a network compresses: cushions, smoothness and Rademacher complexity. These certify nothing."""
    options |= {"examples": examples, "zeta": zeta, "gamma": gamma, "noise": noise, "probes": probes, "seed": seed}
    with terminal.working():
        result = api.analyze(report, weights=weights, sign_draws=sign_draws, constants=constants, out=out, **options)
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
            if not isinstance(block, shell.Table):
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


COMMANDS: list[Command] = [compress_filters, analyze]
