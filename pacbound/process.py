"""Settings of the whole process, which only pacbound's own processes may change: a command, or a sweep's worker."""

import atexit
import ctypes
import gc
import os
import platform
import sys


def tune() -> None:
    """The environment's part counts only before torch is imported."""
    # An idle OpenMP thread spins for milliseconds. On a busy machine it takes them from the thread that it waits for.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # pacbound shows its own progress.
    for library in ("HF_HUB", "HF_DATASETS"):
        os.environ.setdefault(f"{library}_DISABLE_PROGRESS_BARS", "1")
    # Torch's import makes many objects, which the collector would walk again and again, and once more at exit.
    gc.set_threshold(50_000)
    atexit.register(_skip_the_last_collection)
    # By default glibc hands each batch's tensors back to the kernel, and faulting them in again is slow.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def _skip_the_last_collection() -> None:
    # Triton, which hub models import, reports whatever was not collected as a leak.
    if "triton" not in sys.modules:
        gc.freeze()
