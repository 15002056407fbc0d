"""A grid of runs in one resumable folder."""

from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from pacbound.config import with_config
from pacbound.format.support import progress
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path
from pacbound.reporting import page
from pacbound.reporting.summary import Point, Sweep
from pacbound.settings import Settings
from pacbound.sweeps import cluster, folder, grid, processes
from pacbound.sweeps.planning import plan
from pacbound.sweeps.runner import Job, Runner
from pacbound.sweeps.scheduling import usual_processes
from pacbound.sweeps.setup import Setup
from pacbound.training.runtime.launch import launched


def sweep(
    model: Any = None,
    dataset: Any = None,
    *,
    out: StrPath,
    config: StrPath | None = None,
    jobs: int | None = None,
    executor: Any = "local",
    slurm: dict[str, Any] | str | None = None,
    **options: Any,
) -> Sweep:
    """Certify every point of a grid, and keep the certificates, the best and a report in the folder `out`.

    The arguments are those of `compute`, with lists for the axes: `model`, `dim`, `levels`, `step`, `quantizer`,
    `projector`, `seed`, `prior_fraction`, `tune`, `resolution`, `bottleneck`, `train_size`, `shuffle_labels` and
    `shuffle_pixels`. Points that `out` has already are not run again. `jobs` is how many processes run them; by
    default several, where built-in networks train on a CPU. `executor` is "local", "slurm" (with the sbatch parameters
    in `slurm`) or a submitit executor of your own.
    """
    if launched():
        raise InputError("torchrun is for one large `compute`. Run a sweep without it, with --jobs or --executor.")
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise InputError(f"--jobs cannot be {jobs!r}: it should be a whole number from 1.")
    path = as_path(out).absolute()
    if executor == "slurm":
        executor = cluster.slurm_executor(path, slurm, jobs or 1)
    elif executor != "local" and not hasattr(executor, "map_array"):
        raise InputError(f"--executor cannot be {executor!r}: it should be local or slurm.")
    elif slurm:
        raise InputError("--slurm needs --executor slurm.")
    points = grid.expand(with_config(config, {"model": model, "dataset": dataset, **options}))

    with folder.held(path, Setup.of(points)) as place:
        asked: list[Point] = []
        with closing(_run(points, place, asked, jobs, executor)) as outcomes:
            try:
                for job, failure in outcomes:
                    # A point whose task failed later has its certificate, and so is recorded as done.
                    failure = failure or "Its certificate cannot be read. Do all machines share the folder?"
                    place.record([job.point.model_copy(update={"status": "failed", "error": failure})])
                    _report_progress(place, asked, len(points))
            finally:
                progress.report("Points", len(points), len(points))
                place.catch_up()
        results = [place.points[point.name] for point in asked]
        if all(point.status == "failed" for point in results):
            raise InputError(f"No point of this grid succeeded. The first failure: {results[0].error}")
        page.report(path)
        return place.sweep


def _run(
    points: list[Settings], place: folder.Folder, asked: list[Point], jobs: int | None, executor: Any
) -> Generator[tuple[Job, str | None], None, None]:
    """Yield each job as it ends, with the cause if it failed. Points are added to `asked` as they are planned."""
    runner, elsewhere = Runner(points[0], place.path), []
    for planned, due in plan(points, place, runner):
        asked += planned
        if finished := sum(place.points[point.name].status == "done" for point in planned):
            progress.log.info(f"{finished} of {len(planned)} points are done already.")
        _report_progress(place, asked, len(points))
        if executor == "local" and jobs in (None, 1):
            yield from runner.run_all(due) if jobs else _as_usual(due, runner)
        else:
            elsewhere += due
    runner.release()
    if elsewhere and jobs and executor == "local":
        yield from processes.run(elsewhere, points[0], place.path, jobs)
    elif elsewhere:
        yield from cluster.run(elsewhere, points[0], place.path, executor)


def _as_usual(due: list[Job], runner: Runner) -> Generator[tuple[Job, str | None], None, None]:
    """The user did not ask for workers, so a point that fails in one is given another chance here."""
    done = set()
    if due and (count := usual_processes(due, runner.settings, runner.task_of(due[0]))) > 1:
        # Some systems have no semaphores, or allow no more processes.
        with (
            suppress(OSError, NotImplementedError),
            closing(processes.run(due, runner.settings, runner.folder, count)) as outcomes,
        ):
            for job, failure in outcomes:
                if not failure:
                    done.add(job.point.name)
                    yield job, None
    yield from runner.run_all([job for job in due if job.point.name not in done])


def _report_progress(place: folder.Folder, asked: list[Point], total: int) -> None:
    progress.report("Points", sum(place.points[point.name].status != "pending" for point in asked), total)
