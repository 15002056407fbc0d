"""Points as a Slurm job array, through submitit. The nodes write to the sweep's folder, so they must share it."""

import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

from pacbound.format.support.errors import InputError
from pacbound.format.support.libraries import require
from pacbound.format.support.progress import log
from pacbound.settings import Settings
from pacbound.sweeps.folder import SLURM
from pacbound.sweeps.runner import Job, Runner

_POLL_SECONDS = 0.5
# submitit's own limit is five minutes.
_DEFAULTS = {"job_name": "pacbound", "time": 240}


def slurm_executor(folder: Path, parameters: dict[str, Any] | str | None, at_once: int) -> Any:
    submitit = require("submitit", "slurm")
    if isinstance(parameters, str):
        pairs = (pair.partition("=") for pair in parameters.split())
        parameters = {name: int(value) if value.isdecimal() else value for name, _, value in pairs}
    given = {name.replace("-", "_"): value for name, value in (parameters or {}).items()}
    try:
        executor = submitit.SlurmExecutor(folder / SLURM)
    except RuntimeError as error:
        raise InputError("Slurm's srun is not on this machine. Run this on a login node, or use --jobs.") from error
    try:
        executor.update_parameters(**_DEFAULTS | ({"array_parallelism": at_once} if at_once > 1 else {}) | given)
    except ValueError as error:
        raise InputError(f"--slurm takes submitit's names, as in 'partition=gpu time=120'. {error}") from error
    return executor


def run(
    jobs: list[Job], settings: Settings, folder: Path, executor: Any
) -> Generator[tuple[Job, str | None], None, None]:
    """Yield each job as it ends, with the cause if it failed. A task has all the points that share a training."""
    tasks: dict[str, list[Job]] = {}
    for job in jobs:
        tasks.setdefault(job.training, []).append(job)
    # A prior is trained once: by the first task that needs it, and the other such tasks wait for a second array.
    waves: tuple[list[list[Job]], ...] = ([], [])
    begun = set()
    for task in tasks.values():
        waves[task[0].costly in begun].append(task)
        begun |= {task[0].costly} - {None}
    for wave in filter(None, waves):
        yield from _array(wave, settings, folder, executor)


def _array(
    tasks: list[list[Job]], settings: Settings, folder: Path, executor: Any
) -> Generator[tuple[Job, str | None], None, None]:
    failures = require("submitit.core.utils", "slurm")
    try:
        handles = executor.map_array(_run_task, [settings] * len(tasks), [folder] * len(tasks), tasks)
    except failures.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs ({' '.join(str(error).split())}). Change --slurm.") from error
    log.info(f"Submitted {len(handles)} tasks. Their logs are in {executor.folder}.")
    running = dict(enumerate(handles))
    try:
        while running:
            time.sleep(_POLL_SECONDS)
            for number in [number for number, handle in running.items() if handle.done()]:
                handle = running.pop(number)
                try:
                    causes = handle.result()
                except (failures.FailedJobError, failures.UncompletedJobError):
                    stopped = f"Its task {handle.job_id} was stopped or ran out of time. See {handle.paths.stderr}."
                    causes = [stopped] * len(tasks[number])
                yield from zip(tasks[number], causes, strict=True)
    finally:
        for handle in running.values():
            handle.cancel(check=False)


def _run_task(settings: Settings, folder: Path, jobs: list[Job]) -> list[str | None]:
    causes = {job.point.name: failure for job, failure in Runner(settings, folder).run_all(jobs)}
    return [causes[job.point.name] for job in jobs]
