"""A sweep's folder, held by one process. A point is finished when its certificate is there; the rest is derived."""

import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from pacbound import files
from pacbound.format.certificate import Certificate
from pacbound.format.data.task import Task
from pacbound.format.priors.weights import stored_name
from pacbound.format.support.errors import InputError, PacboundError
from pacbound.reporting.summary import FIGURES, PAGE, POINTS, SPREADSHEET, SUMMARY, Coordinates, Point, Sweep
from pacbound.stored import opened
from pacbound.sweeps.ledger import LEDGER, Ledger
from pacbound.sweeps.setup import SETUP, Setup

CHECKPOINTS, SLURM = "checkpoints", "slurm"
_OURS = (SUMMARY, SPREADSHEET, PAGE, FIGURES, POINTS, LEDGER, CHECKPOINTS, SLURM, "best.json", "best-*.json")
_SMALL_GRID = 100


class Folder:
    def __init__(self, path: Path, wanted: Setup) -> None:
        self.path, self.ledger, self.setup = path, Ledger(path), wanted
        self._behind, self._next_summary = False, 0.0
        earlier = Sweep.read(path / SUMMARY).points if (path / SUMMARY).exists() else ()
        self.points = {point.name: self._as_found(point) for point in earlier}
        if not any(path.glob(f"{POINTS}/*.json")) and not any(path.glob("best*.json")):
            # With nothing finished there is nothing to mix with, and the user may be correcting a mistake.
            self.points = {}
            return
        self.setup = Setup.read(path / SETUP)
        self.setup.refuse_other_settings(wanted, path)
        if len(self.ledger) <= max((point.prior or 0 for point in self.sweep.done), default=0):
            raise InputError(
                f"{self.ledger.path} lacks priors that points have paid for. Restore it, or choose another --out."
            )

    @property
    def sweep(self) -> Sweep:
        return Sweep(points=tuple(self.points.values()))

    def admit(self, form: str, task: Task) -> None:
        self.setup = self.setup.having(form, task, self.path)
        files.write_text(self.path / SETUP, self.setup.to_json())

    def forget_unfinished(self, places: Collection[Coordinates]) -> None:
        """These are about to be planned again, perhaps with a model that has been corrected."""
        self.points = {name: p for name, p in self.points.items() if p.status == "done" or p.options not in places}

    def record(self, points: Iterable[Point]) -> None:
        """Each of `points` is done if its certificate is there, and otherwise is as given."""
        self.points |= {point.name: self._as_found(point) for point in points}
        self._behind = True
        if time.monotonic() >= self._next_summary:
            self.catch_up()

    def catch_up(self) -> None:
        """Write what is derived from the points. A large grid does so less often, or that would take all its time."""
        if not self._behind:
            return
        began, sweep, self._behind = time.monotonic(), self.sweep, False
        for dataset, best in sweep.bests.items():
            self._copy_best(best, sweep.best_file(dataset))
        self._write(SUMMARY, sweep.to_json())
        self._write(SPREADSHEET, sweep.to_csv())
        for stale in ["best.json"] if sweep.mixed else [f"best-{dataset}.json" for dataset in sweep.bests]:
            (self.path / stale).unlink(missing_ok=True)
        if len(self.points) > _SMALL_GRID:
            self._next_summary = began + 20 * (time.monotonic() - began)

    def _as_found(self, point: Point) -> Point:
        try:
            certificate = opened(self.path / point.path)[0]
            return point.finished(certificate, certificate.message.decoded().opening.prior_index)
        except PacboundError:
            return Point(name=point.name, options=point.options) if point.status == "done" else point

    def _copy_best(self, best: Point, name: str) -> None:
        certificate = Certificate.read(self.path / best.path)
        if certificate.prior and certificate.prior.weights_sha256:
            weights = self.path / POINTS / stored_name(certificate.prior.weights_sha256)
            if weights.exists() and not (self.path / weights.name).exists():
                with files.replacing(self.path / weights.name) as scratch:
                    shutil.copyfile(weights, scratch)
        self._write(name, certificate.to_json())

    def _write(self, name: str, text: str) -> None:
        path = self.path / name
        if not path.is_file() or path.read_bytes() != text.encode():
            files.write_text(path, text)


@contextmanager
def held(path: Path, wanted: Setup) -> Iterator[Folder]:
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path / ".lock", timeout=0))
        except filelock.Timeout as error:
            raise InputError(
                f"Another sweep is running in {path}. Wait for it, or choose another --out; --jobs runs points at once."
            ) from error
        except OSError as error:
            raise InputError(f"Cannot use {path} as a folder: {error.strerror}. Choose another --out.") from error
        if (path / SETUP).exists():
            Setup.read(path / SETUP)
        elif taken := [found for name in _OURS for found in path.glob(name)]:
            raise InputError(f"{path} is not a sweep's folder, and a sweep would overwrite {taken[0]}. Change --out.")
        # Left by a process that was killed while it wrote.
        for place in (path, path / POINTS, path / CHECKPOINTS, path / FIGURES):
            for scratch in place.glob(".writing-*"):
                shutil.rmtree(scratch, ignore_errors=True)
        yield Folder(path, wanted)
