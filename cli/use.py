"""pacbound predict and export."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pacbound
from pacbound import files
from pacbound.format.support.paths import as_path

from . import terminal
from .options import GivenAgain, Report, out_option, with_options


@with_options(GivenAgain, "model", "projector", "prior_weights", "device")
def predict(
    report: Report,
    data: Annotated[
        Path, typer.Argument(help="A table, an .npz file, an image or a folder of images.", metavar="DATA")
    ],
    out: Annotated[Path | None, out_option("Where to write the CSV. The default is stdout.")] = None,
    **options: Any,
) -> None:
    """Classify new data with a certified classifier."""
    from pacbound.reporting.spreadsheet import to_csv

    device = options.pop("device", "auto")
    with terminal.working():
        prediction = _load(report, out, options, data).predict(data, device)
    text = to_csv(("example", "prediction"), zip(prediction.examples, prediction.classes, strict=True))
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
    **options: Any,
) -> None:
    """Write a certified classifier in a format that other programs run."""
    with terminal.working():
        _load(report, out, options).export(out)
    terminal.say(f"Wrote the classifier to {out}.")


def _load(report: Path, out: Path | None, options: dict[str, Any], *inputs: Path) -> "pacbound.Certified":
    if out:
        files.check_writable(as_path(out), report, *options.values(), *inputs)
    return pacbound.load(report, **options)
