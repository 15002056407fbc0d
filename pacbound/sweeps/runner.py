"""Runs points in one process, keeping the latest data and prior for the next."""

import itertools
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pacbound import certified, pipeline, preparation
from pacbound.format import evaluation
from pacbound.format.data.task import Task
from pacbound.format.messages.constant import SPARE_SHARE
from pacbound.format.names import is_hub
from pacbound.format.priors.stored import prior_info
from pacbound.format.support.errors import InputError, PacboundError, is_full_disk
from pacbound.format.versions import Format
from pacbound.priors.options import PriorOptions
from pacbound.reporting.summary import DATASET_AXES, Point
from pacbound.settings import Settings
from pacbound.sweeps.folder import CHECKPOINTS
from pacbound.sweeps.ledger import Ledger, Recipe
from pacbound.training.experiment import Experiment
from pacbound.training.runtime import turns
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.training.runtime.isolation import isolated

# One run keeps a CPU busy by itself.
SIDE_BY_SIDE_ON = ("cuda",)
_AT_ONCE = 8


@dataclass(frozen=True)
class Job:
    point: Point
    # How this point's settings differ from the runner's. The data, which may be large, is not among them.
    changes: dict[str, Any]
    data_sha256: str
    rules: Format
    recipe: Recipe
    # Jobs with the same `experiment` share a prior and features, and with the same `training`, trained coordinates.
    experiment: str
    training: str
    # Names a prior that is trained, or features that are stored, which one job makes and the others then read.
    costly: str | None


def form_of(settings: Settings) -> str:
    """Points with the same form are given the same examples, prepared in the same way."""
    reader = settings.model if is_hub(settings.model) else settings.only(PriorOptions).is_transfer
    return " ".join(map(str, [*(getattr(settings, name) for name in (*DATASET_AXES, "prior_fraction")), reader]))


def cause(error: BaseException) -> str:
    """Why a point failed. A full disk would fail every other too, so that ends the sweep."""
    for reason in (error, error.__cause__):
        if is_full_disk(reason):
            raise InputError(
                f"{str(error).rstrip('.')}. Finished points are kept: make room, and run the same command again."
            ) from error
    return str(error) if isinstance(error, PacboundError) else f"{type(error).__name__}: {error}"


def _shares(experiment: Experiment) -> tuple[float, float]:
    """The unchanged priors share what the coded messages leave of delta."""
    index = experiment.prior_index
    return SPARE_SHARE / (index + 1) / (index + 2) if experiment.task.info.format.holds_out else 1, 1


def _trainings_first(jobs: list[Job]) -> list[Job]:
    """A job waits for the one that does its training, so the first job of each training goes ahead of any second."""
    seen: Counter[str] = Counter()

    def place(job: Job) -> int:
        seen[job.training] += 1
        return seen[job.training]

    return sorted(jobs, key=place)


class Runner:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self._tasks: dict[str, Task] = {}
        # An experiment, or why it could not be opened.
        self._experiments: dict[str, Experiment | str] = {}

    def task(self, settings: Settings, rules: Format) -> Task:
        if (form := form_of(settings)) not in self._tasks:
            self.release()
            self._tasks[form] = preparation.open_task(settings, rules)
        return self._tasks[form]

    def task_of(self, job: Job) -> Task:
        return self.task(self.settings.but(**job.changes), job.rules)

    def release(self) -> None:
        self._tasks, self._experiments = {}, {}

    def run_all(self, jobs: list[Job]) -> Generator[tuple[Job, str | None]]:
        """Yield each job as it ends, with the cause if it failed. On a GPU, those of one prior train side by side."""
        device = evaluation.choose_device(self.settings.device)
        for _, neighbours in itertools.groupby(jobs, lambda job: job.experiment):
            alone = list(neighbours)
            if len(alone) > 1 and device.type in SIDE_BY_SIDE_ON:
                together, alone = _trainings_first(alone), []
                # Each job puts torch's settings back as it found them, but they do not end in the order they began.
                with isolated(device), closing(turns.side_by_side(self.run, together, _AT_ONCE)) as outcomes:
                    for job, failure in outcomes:
                        if failure and "out of memory" in failure:
                            alone.append(job)
                        else:
                            yield job, failure
            yield from ((job, self.run(job)) for job in alone)

    def run(self, job: Job) -> str | None:
        """Save the job's certificate, or return the cause of its failure."""
        settings = self.settings.but(**job.changes)
        try:
            with isolated(evaluation.choose_device(settings.device)):
                with turns.alone(job.experiment):
                    experiment = self._experiment(job, settings)
                if isinstance(experiment, str):
                    return experiment
                certificate = pipeline.compute(experiment, settings.plan(), _shares(experiment))
            if certificate.message.decoded().opening.prior_index != experiment.prior_index:
                raise AssertionError("The message does not pay for its prior's index.")
            weights = None if settings.prior_weights else experiment.prior.weights
            certified.save(certificate, weights, self.folder / job.point.path)
        except Exception as error:
            return cause(error)
        return None

    def _experiment(self, job: Job, settings: Settings) -> Experiment | str:
        if job.experiment not in self._experiments:
            self._experiments = {}
            try:
                task = self.task_of(job)
                if task.info.sha256 != job.data_sha256:
                    raise InputError("The data has changed since the sweep began. Restore it, or choose another --out.")
                experiment = preparation.open_experiment(task, settings, Checkpoints(self.folder / CHECKPOINTS))
                index = Ledger(self.folder).index(job.recipe, prior_info(experiment.prior), experiment.architecture)
                self._experiments[job.experiment] = replace(experiment, prior_index=index)
            except PacboundError as error:
                self._experiments[job.experiment] = cause(error)
        return self._experiments[job.experiment]
