"""Results go to stdout; progress, notes and errors to stderr. Users' text is never read as markup."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pacbound.format.support import progress
from pacbound.listening import listening
from pacbound.training.runtime.launch import is_leader

if TYPE_CHECKING:
    from pacbound.format.certificate import Certificate


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody is reading, which must not change the exit code: rich's own 1 would say that a claim is false."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        self.quiet = True


# Under torchrun, the first rank speaks for all.
stdout, stderr = _Console(quiet=not is_leader()), _Console(stderr=True, quiet=not is_leader())
# In a log, a stage is named only once it has lasted a while.
_LOG_EVERY_SECONDS, _BRIEF_SECONDS = 10, 1


def plain(value: object, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(value)), style)


def say(value: object, style: str = "") -> None:
    stdout.print(plain(value, style), soft_wrap=True)


def note(value: object, style: str = "") -> None:
    stderr.print(plain(value, style), soft_wrap=True)


def emit(text: str) -> None:
    """For another program to read."""
    try:
        if is_leader():
            print(text, end="", flush=True)
    except BrokenPipeError:
        stdout.on_broken_pipe()


def show_rows(rows: Iterable[tuple[str, str]]) -> None:
    table = Table(box=None, show_header=False)
    for name, value in rows:
        table.add_row(plain(name, "dim"), plain(value))
    stdout.print(table)


def show_certificate(certificate: "Certificate") -> None:
    from pacbound.reporting import wording

    say(wording.guarantee(certificate), "bold")
    for remark in wording.remarks(certificate):
        say(remark)
    show_rows(wording.facts(certificate))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else "dim")


@contextmanager
def working() -> Iterator[None]:
    """Show the library's progress: as bars on a terminal, and otherwise as a line now and then."""
    from rich.progress import Progress, TaskID

    bars = Progress(console=stderr, transient=True, disable=not stderr.is_terminal, refresh_per_second=4)
    running: dict[str, TaskID] = {}
    began: dict[str, float] = {}
    logged = time.monotonic()

    def listen(stage: str, done: int, total: int) -> None:
        nonlocal logged
        if done >= total:
            if stage in running:
                bars.remove_task(running.pop(stage))
            return
        if stage not in running:
            began[stage] = time.monotonic()
            running[stage] = bars.add_task(plain(stage).markup, total=total)
        bars.update(running[stage], completed=done, total=total)
        now = time.monotonic()
        if bars.disable and now - logged > _LOG_EVERY_SECONDS and now - began[stage] > _BRIEF_SECONDS:
            logged = now
            note(f"{stage}: {done / total:.0%}", "dim")

    handler = _Notes()
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    try:
        # Whatever a user's model prints must not end up in --json's output.
        with nullcontext() if bars.disable else bars, listening(listen), redirect_stdout(stderr.file):
            yield
    finally:
        progress.log.removeHandler(handler)
