"""How many processes a sweep takes by itself, and which point each takes next."""

import multiprocessing
import os
from collections.abc import Collection
from pathlib import Path

import torch

from pacbound.format import evaluation
from pacbound.format.data.task import Task
from pacbound.format.projectors import PROJECTORS
from pacbound.settings import Settings
from pacbound.sweeps.runner import Job
from pacbound.training.quantizers import QUANTIZERS

# Their steps are too small to keep two cores busy. A head's points gain more from sharing its features.
_NETWORKS = ("cnn", "lenet5", "mlp", "resnet20")
# With fewer, a worker may take longer to start than it saves.
_LEAST_EXAMPLES = 10_000
# A worker holds about this many bytes, and this many more for each value of the data.
_BYTES, _BYTES_PER_VALUE = 1 << 30, 8


def usual_processes(jobs: list[Job], settings: Settings, task: Task) -> int:
    """One for each training, as far as the cores and half the memory go, if that is sure to pay.

    A user's own code is left in this process, since nothing says what it needs or whether it can be sent to another.
    """
    if not (
        len(task.train) >= _LEAST_EXAMPLES
        and isinstance(settings.dataset, str | Path)
        and all(given is None for given in (settings.test_dataset, settings.teacher, settings.prior_weights))
        and all(map(_is_plain, jobs))
        and evaluation.choose_device(settings.device).type == "cpu"
        and not multiprocessing.current_process().daemon
    ):
        return 1
    room = _memory() // 2 // (_BYTES + _BYTES_PER_VALUE * task.train.x.size)
    return max(1, min(len({job.training for job in jobs}), torch.get_num_threads(), room))


def _memory() -> int:
    """In bytes, or none on a system that does not say."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0


def _is_plain(job: Job) -> bool:
    """A built-in network from scratch. While a prior was trained, the other workers would wait."""
    kinds = {"model": _NETWORKS, "projector": [*PROJECTORS.kinds], "quantizer": [None, *QUANTIZERS.kinds]}
    return not job.costly and all(job.changes[name] in known for name, known in kinds.items())


def next_job(
    waiting: list[Job], running: Collection[Job], made: Collection[str | None], last: Job | None
) -> Job | None:
    """For a worker that has ended `last`. What jobs share is `made` by the first of them, while the others wait.

    New trainings go first, so that none is left for the end. Then a worker keeps to one training where it can, since
    its points share further stages, which two workers would both run.
    """
    in_hand = {part for job in running for part in (job.costly, job.training)}
    ready = (job for job in waiting if all(part in made or part not in in_hand for part in (job.costly, job.training)))
    latest = last and last.training
    return min(
        ready, key=lambda job: (job.training in made, job.training in in_hand, job.training != latest), default=None
    )
