"""What the benchmarks share: timing a new process from start to exit, with its peak memory and an empty cache."""

import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

TRIALS = 3


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def python(*arguments: object) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, so a checkout is allowed to keep its own.
        environment = os.environ | {"PACBOUND_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, *map(str, arguments)]
        # A process inherits its parent's peak memory, so a small one in between does the measuring.
        done = subprocess.run([sys.executable, __file__, *command], env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    return Cost(*map(float, done.stdout.split()))


def pacbound(*arguments: object) -> Cost:
    return python("-m", "pacbound", *arguments)


def medians(*timings: Callable[[], float]) -> list[float]:
    """Of the seconds that each gives, taking turns, after a first round that is not counted."""
    rounds = [[timing() for timing in timings] for _ in range(TRIALS + 1)]
    return [statistics.median(seconds) for seconds in zip(*rounds[1:], strict=True)]


def python_medians(*commands: tuple[object, ...]) -> list[float]:
    return medians(*(lambda command=command: python(*command).seconds for command in commands))


def data_dir() -> str:
    """Each run gets an empty cache, so the datasets are named apart from it."""
    from pacbound.format.support.places import cache_dir

    return os.environ.setdefault("PACBOUND_DATA_DIR", str(cache_dir()))


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, torch {version('torch')}"


if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - began, peak / (2**20 if sys.platform == "darwin" else 2**10))
    sys.exit(status)
