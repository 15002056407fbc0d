"""pacbound predict and export."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pacbound
from pacbound import files
from pacbound.format.support.paths import as_path

from . import terminal
from .options import GivenAgain, Report, out_option, with_options


@with_options(GivenAgain, "model", "projector", "prior_weights", "backbone", "tokenizer", "device")
def predict(
    report: Report,
    data: Annotated[
        Path, typer.Argument(help="A table, an .npz file, an image or a folder of images.", metavar="DATA")
    ],
    out: Annotated[Path | None, out_option("Where to write the CSV. The default is stdout.")] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add a column with each class's score.")] = False,
    **options: Any,
) -> None:
    """Run a certified model on new data. A language model gives each document's bits per token."""
    from pacbound.reporting.spreadsheet import to_csv

    device = options.pop("device", "auto")
    with terminal.working():
        prediction = (certified := _load(report, out, options, data)).predict(data, device)
    header = ["example", "bits per token" if certified.dataset.kind == "documents" else "prediction"]
    columns = [prediction.examples, prediction.classes if certified.dataset.classes else prediction.values.tolist()]
    if scores and certified.dataset.classes:
        header += [f"score {name}" for name in certified.dataset.classes]
        columns += [[float(f"{value:.6g}") for value in column] for column in prediction.scores.T]
    text = to_csv(header, zip(*columns, strict=True))
    if out is None:
        terminal.emit(
            "".join(c for c in text if c.isprintable() or c in "\n\t") if terminal.stdout.is_terminal else text
        )
    else:
        files.write_text(as_path(out), text)
        terminal.say(f"Wrote {len(prediction.examples):,} predictions to {out}.")


@with_options(GivenAgain, "model", "projector", "prior_weights")
def export(
    report: Report,
    out: Annotated[Path, out_option("A file ending in .pt2 (torch.export), .onnx or .safetensors.")],
    dataset: Annotated[
        Path | None,
        typer.Option(help="For a table's .onnx: the table, to learn how it spells its categories.", metavar="PATH"),
    ] = None,
    prepared: Annotated[
        bool, typer.Option("--prepared", help="A table's .onnx takes features, not raw columns.")
    ] = False,
    **options: Any,
) -> None:
    """Write a certified classifier in a format that other programs run."""
    with terminal.working():
        _load(report, out, options, dataset).export(out, dataset, prepared=prepared)
    terminal.say(f"Wrote the classifier to {out}.")


def _load(report: Path, out: Path | None, options: dict[str, Any], *inputs: Path | None) -> "pacbound.Certified":
    if out:
        files.check_writable(as_path(out), report, *options.values(), *inputs)
    return pacbound.load(report, **options)
