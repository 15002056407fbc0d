"""pacbound compute, certify, verify and schema."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import pacbound
from pacbound import files
from pacbound.holdout.options import CertifyOptions
from pacbound.settings import Settings

from . import terminal
from .options import Config, GivenAgain, Json, Report, out_option, with_options

Out = Annotated[Path | None, out_option("Where to save the certificate. The default is a new file here.")]
_NOT_CHECKED = "the number of errors, the data and its size, and the model and any prior"


@with_options(Settings)
def compute(config: Config = None, out: Out = None, as_json: Json = False, **options: Any) -> None:
    """Train a classifier, and prove a bound on its error. Whatever you leave out is searched for."""
    _make(pacbound.compute, out, as_json, config=config, **options)


@with_options(CertifyOptions)
def certify(config: Config = None, out: Out = None, as_json: Json = False, **options: Any) -> None:
    """Bound the error of a model that you have, or fit one on a part of your data. Exits 1 if --require is not met."""
    raise typer.Exit(1 if _make(pacbound.certify, out, as_json, config=config, **options).unmet else 0)


def _make(function: Callable[..., "pacbound.Certified"], out: Path | None, as_json: bool, **options: Any) -> Any:
    def keep(certified: "pacbound.Certified") -> None:
        nonlocal out
        with _new_file() as path:
            certified.save(out := path)

    if out is None:
        files.check_writable(next(_unused_names()))
    with terminal.working():
        certified = function(out=out or keep, **options)
    if as_json:
        terminal.emit(certified.to_json())
        for sentence in certified.unmet:
            terminal.note(sentence, "red")
    else:
        terminal.show_certificate(certified)
    (terminal.note if as_json else terminal.say)(f"Saved the certificate to {out} after {certified.seconds:.0f} s.")
    return certified


def _unused_names() -> Iterator[Path]:
    return (path for number in files.numbers() if not os.path.lexists(path := Path(f"pacbound-report{number}.json")))


@contextmanager
def _new_file() -> Iterator[Path]:
    """A name that no other run can take, even one that ends in the same instant."""
    for path in _unused_names():
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    try:
        yield path
    except BaseException:
        path.unlink()
        raise


@with_options(GivenAgain)
def verify(
    report: Report,
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Check only that the figures follow from each other.")
    ] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Check a certificate against the data. Exits 0 if its claim holds, 1 if not, and 2 for unreadable input."""
    with terminal.working():
        verdict = pacbound.verify(report, no_data=no_data, **options)
    if as_json:
        outcome = {"consistent": bool(verdict), "not_checked": _NOT_CHECKED} if no_data else {"holds": bool(verdict)}
        terminal.emit(json.dumps(outcome | {"errors": verdict.errors, "problems": verdict.problems}) + "\n")
    elif verdict and no_data:
        terminal.say("Consistent: the bound follows from the message's length and the claimed errors, n and delta.")
        terminal.say(f"Not checked: {_NOT_CHECKED}. So the claim may still be false.", "yellow")
    elif verdict:
        from pacbound.reporting import wording
        from pacbound.reporting.statements import described

        found = (
            "model's losses are"
            if verdict.certificate.loss != "zero-one"
            else f"classifier makes {verdict.errors:,} errors,"
        )
        terminal.say(f"Verified: the decoded {found} within the claim.", "green")
        terminal.say(wording.guarantee(verdict.certificate), "bold")
        for remark in wording.remarks(verdict.certificate):
            terminal.say(remark)
        terminal.show_rows((what, limit) for what, limit, _ in map(described, verdict.certificate.claims))
    else:
        terminal.say("Not verified. " + " ".join(verdict.problems), "red")
    raise typer.Exit(0 if verdict else 1)


def schema() -> None:
    """Print the JSON Schema of a certificate."""
    terminal.emit(json.dumps(pacbound.Certificate.model_json_schema(), indent=2) + "\n")
