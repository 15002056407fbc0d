"""Points in several processes of this machine, which divide its cores and take a GPU each."""

import os
import signal
import threading
import time
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path

import torch
from joblib.externals import loky

from pacbound import process
from pacbound.format.support.errors import PacboundError
from pacbound.listening import quietly
from pacbound.settings import Settings
from pacbound.sweeps.runner import Job, Runner, cause
from pacbound.sweeps.scheduling import next_job

_DIED = "Its process was killed, most likely for want of memory. Try fewer --jobs."
# In a worker: its own runner.
_runner: Runner


def run(jobs: list[Job], settings: Settings, folder: Path, count: int) -> Generator[tuple[Job, str | None], None, None]:
    """Yield each job as it ends, with the cause if it failed.

    Each worker is a pool of its own, so that one that dies fails only the point in its hand.
    """
    count = min(count, len(jobs))
    pools: dict[int, loky.ProcessPoolExecutor] = {}
    running: dict[Future[str | None], tuple[int, Job]] = {}
    last: dict[int, Job] = {}
    waiting, made = list(jobs), set[str | None]([None])
    try:
        while waiting or running:
            for slot in sorted(set(range(count)) - {slot for slot, _ in running.values()}):
                if not (job := next_job(waiting, [job for _, job in running.values()], made, last.get(slot))):
                    break
                waiting, last[slot] = [other for other in waiting if other is not job], job
                pools[slot] = pools.get(slot) or _start(settings, folder, slot, count)
                running[pools[slot].submit(_run, job)] = slot, job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, job = running.pop(future)
                made |= {job.costly, job.training}
                try:
                    failure = future.result()
                except PacboundError:
                    raise
                except loky.BrokenProcessPool:
                    pools.pop(slot).shutdown(kill_workers=True)
                    failure = _DIED
                except Exception as error:
                    failure = cause(error)
                yield job, failure
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=True)


def device_for(slot: int, device: str, gpus: int) -> str:
    return f"cuda:{slot % gpus}" if gpus and device in ("auto", "cuda") else device


def _start(settings: Settings, folder: Path, slot: int, count: int) -> loky.ProcessPoolExecutor:
    """loky, unlike multiprocessing, sends a model that was defined in a notebook, and needs no `__main__` guard."""
    threads = str(max(1, torch.get_num_threads() // count))
    own = settings.but(device=device_for(slot, settings.device, torch.cuda.device_count()))
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    return loky.ProcessPoolExecutor(1, initializer=_begin, initargs=(own, folder, os.getpid()), env=limits)


def _begin(settings: Settings, folder: Path, parent: int) -> None:
    global _runner
    process.tune()
    # Ctrl-C is the parent's to handle. Its stdout may be meant for another program.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()
    if settings.device.startswith("cuda:"):
        torch.cuda.set_device(settings.device)
    _runner = Runner(settings, folder)


def _leave_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, and no longer holds the folder's lock."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _run(job: Job) -> str | None:
    # The parent has read this data, and has said what there is to say. The job itself reports a failure to read it.
    with quietly(), suppress(Exception):
        _runner.task_of(job)
    return _runner.run(job)
