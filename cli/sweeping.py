"""pacbound sweep and report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

import pacbound
from pacbound.settings import Settings

from . import terminal
from .options import Config, Json, out_option, with_options

if TYPE_CHECKING:
    from pacbound.reporting.summary import Sweep

_LISTS = (
    *("train_size", "prior_fraction", "model", "tune", "resolution"),
    *("dim", "projector", "quantizer", "levels", "step", "seed"),
)


@with_options(Settings, lists=_LISTS)
def sweep(
    out: Annotated[Path, out_option("The folder for the certificates and the report.")],
    config: Config = None,
    jobs: Annotated[
        int | None,
        typer.Option(help="How many processes run points, each with a GPU if there are several.", metavar="N"),
    ] = None,
    executor: Annotated[str, typer.Option(help="Where points run: local or slurm.", metavar="TEXT")] = "local",
    slurm: Annotated[
        str | None,
        typer.Option(help="sbatch parameters, as in 'partition=gpu time=120 gpus_per_node=1'.", metavar="TEXT"),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Certify every point of a grid, and pick the best. The same command resumes, and a wider one adds points.

    Options marked ,... take lists. Bottlenecks are crossed as in --bottleneck 4/8/16,1/2.
    """
    try:
        with terminal.working():
            found = pacbound.sweep(out=out, config=config, jobs=jobs, executor=executor, slurm=slurm, **options)
    except KeyboardInterrupt:
        terminal.note("Interrupted. Finished points are kept, and the same command goes on from here.", "yellow")
        raise typer.Exit(130) from None
    for point in found.failed:
        terminal.note(f"{point.name} failed: {point.error}", "red")
    if as_json:
        terminal.emit(found.to_json())
    else:
        _show(found, out)


def _show(found: "Sweep", out: Path) -> None:
    from pacbound.format.certificate import Certificate
    from pacbound.reporting import grids, summary

    grid, bests = grids.grid(found.points), {point.name for point in found.bests.values()}
    table = Table(box=None, caption="* best" + " on its dataset" * found.mixed, caption_justify="left")
    table.add_column()
    for name in grid.columns:
        table.add_column(terminal.plain(name), justify="right", overflow="fold")
    for name, points in grid.rows.items():
        cells = {
            column: terminal.plain(f"* {grids.outcome(point)}", "bold green")
            if point.name in bests
            else terminal.plain(grids.outcome(point))
            for column, point in points.items()
        }
        table.add_row(terminal.plain(name), *(cells.get(column, "") for column in grid.columns))
    terminal.stdout.print(table)
    if found.best:
        terminal.show_certificate(Certificate.read(out / found.best.path))
    for notice in grids.edge_notices(found):
        terminal.say(notice, "yellow")
    saved = ", ".join(found.best_file(dataset) for dataset in found.bests)
    terminal.say(f"Saved {saved}, {summary.SUMMARY}, {summary.SPREADSHEET} and {summary.PAGE} in {out}.")


def report(
    path: Annotated[
        Path, typer.Argument(help="A sweep's folder, a certificate or an analysis.", metavar="PATH", show_default=False)
    ],
) -> None:
    """Draw an offline HTML page, and its figures as PDF."""
    terminal.say(f"Wrote {pacbound.report(path)}.")
