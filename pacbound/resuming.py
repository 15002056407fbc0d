"""One run from settings to a saved certificate. If it is interrupted, the same command goes on from its checkpoints."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from pacbound import pipeline, preparation
from pacbound.certified import Certified
from pacbound.conflicts import completed
from pacbound.format import evaluation
from pacbound.format.data.task import Task
from pacbound.format.support.places import cache_dir
from pacbound.format.support.progress import log
from pacbound.settings import Settings
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import Checkpoints, digest
from pacbound.training.runtime.isolation import isolated
from pacbound.training.runtime.launch import is_leader


def run(settings: Settings, keep: Callable[[Certified], object]) -> Certified:
    """`keep` saves the result. The checkpoints go only once it has, so that a full disk loses no training."""
    began, settings = time.perf_counter(), completed(settings)
    task = preparation.open_task(settings)
    device = distributed.join(evaluation.choose_device(settings.device))
    with _unfinished(task, settings) as checkpoints, isolated(device):
        experiment = preparation.open_experiment(task, settings, checkpoints)
        certificate = pipeline.compute(experiment, settings.plan())
        certificate = certificate.model_copy(update={"seconds": round(time.perf_counter() - began, 2)})
        certified = Certified.of(certificate, experiment.prior, with_weights=settings.prior_weights is None)
        if is_leader():
            keep(certified)
    return certified


@contextmanager
def _unfinished(task: Task, settings: Settings) -> Iterator[Checkpoints]:
    """A folder that outlives the process only if that fails to finish. Its keys, not its name, keep runs apart."""
    plain = {name: value for name, value in settings if isinstance(value, str | int | float | Path)}
    # A run that was stopped for its rows keeps its training for the statement that they are independent.
    del plain["independent"]
    folder = cache_dir() / "unfinished" / digest(task.info.sha256, plain)
    with ExitStack() as stack:
        try:
            if is_leader():
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(folder / "lock", timeout=0))
        except OSError as error:
            log.info(f"This run cannot be resumed if it is interrupted: {error}")
            yield Checkpoints()
            return
        if any(folder.glob("*.pt")):
            log.info("Resuming an interrupted run.")
        yield Checkpoints(folder, optional=True)
        if is_leader():
            shutil.rmtree(folder, ignore_errors=True)
