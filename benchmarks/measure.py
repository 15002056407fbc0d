"""What the benchmarks share: timing a new process from start to exit, with its peak memory and an empty cache."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def python(*arguments: object) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PACBOUND_CACHE_DIR": cache},
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if process.returncode:
        sys.exit(f"This failed: python {' '.join(map(str, arguments))}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def pacbound(*arguments: object) -> Cost:
    return python("-m", "pacbound", *arguments)


def data_dir() -> str:
    """Each run gets an empty cache, so the datasets are named apart from it."""
    from pacbound.files import cache_dir

    return os.environ.setdefault("PACBOUND_DATA_DIR", str(cache_dir()))


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, torch {version('torch')}"
