"""pacbound predict and export."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pacbound
from pacbound import files

from . import terminal
from .options import Report, with_options


@with_options("model", "prior_weights", "device")
def predict(
    report: Report,
    data: Annotated[Path, typer.Argument(help="A table, an .npz file, an image or a folder of images.")],
    out: Annotated[Path | None, typer.Option(help="Where to write the CSV. The default is stdout.")] = None,
    **options: Any,
) -> None:
    """Classify new data with a certified classifier."""
    from pacbound.reporting.spreadsheet import to_csv

    with terminal.working():
        certified = _load(report, out, options, data)
        prediction = certified.predict(data, options["device"] or "auto")
    text = to_csv(("example", "prediction"), zip(prediction.examples, prediction.classes, strict=True))
    if out is None:
        terminal.emit(
            "".join(c for c in text if c.isprintable() or c in "\n\t") if terminal.stdout.is_terminal else text
        )
    else:
        files.write_text(out, text)
        terminal.say(f"Wrote {len(prediction.examples):,} predictions to {out}.")


@with_options("model", "prior_weights")
def export(
    report: Report,
    out: Annotated[Path, typer.Option(help="A file ending in .pt2 (torch.export), .onnx or .safetensors.")],
    **options: Any,
) -> None:
    """Write a certified classifier in a format that other programs run."""
    with terminal.working():
        _load(report, out, options).export(out)
    terminal.say(f"Wrote the classifier to {out}.")


def _load(report: Path, out: Path | None, options: dict[str, Any], *inputs: Path) -> "pacbound.Certified":
    if out:
        code = (options["model"] or "").rpartition(":")[0]
        files.check_writable(
            out, report, options["prior_weights"], code, *report.parent.glob("prior-*.safetensors"), *inputs
        )
    return pacbound.load(report, model=options["model"], prior_weights=options["prior_weights"])
