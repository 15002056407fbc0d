"""The figures of docs/speed.md for a GPU, a profile, and the tests. It goes on after a failure, and ends in 8 minutes.

    python benchmarks/gpu.py               # everything
    python benchmarks/gpu.py step sweep    # some checks

MNIST is read from PACBOUND_DATA_DIR, or downloaded.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import measure

HERE = Path(__file__).resolve().parent
SECONDS = 470


def computed(*options: object, on: str = "cuda", verified_on: str | None = None) -> float:
    from pacbound import Certificate

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "report.json")
        seconds = measure.pacbound("compute", *options, "--device", on, "--out", out).seconds
        if verified_on:
            measure.pacbound("verify", out, "--device", verified_on)
        where = Certificate.read(out).environment["device"] + (f", verified on {verified_on}" if verified_on else "")
        print(f"{' '.join(map(str, options))}: {Certificate.read(out).bound:.2%} in {seconds:.1f} s on {where}")
    return seconds


def step() -> None:
    import steps

    steps.compare("cuda")


def lenet5() -> None:
    computed("--config", "mnist-lenet5", verified_on="cpu")


def default() -> None:
    gpu = computed("--dataset", "mnist", verified_on="cpu")
    cpu = computed("--dataset", "mnist", on="cpu", verified_on="cuda")
    print(f"The default MNIST run on the GPU, over the same on the CPU: {gpu / cpu:.2f}")


def sweep() -> None:
    import sweep

    options = ["--dataset", "mnist", "--model", "cnn"]
    one = computed(*options, "--dim", 1000, "--levels", 7)
    grid = sweep.run("sweep", ["250", "500", "1000", "2000"], ["3", "5", "7", "11"], [*options, "--device", "cuda"])
    print(f"A 4 x 4 sweep ({grid.bound:.2%} in {grid.seconds:.1f} s), over that one point: {grid.seconds / one:.2f}")


def profile() -> None:
    for option in ("dataset=mnist", "config=mnist-lenet5"):
        print(option)
        subprocess.run([sys.executable, HERE / "phases.py", option, "device=cuda"], check=True)


def tests() -> None:
    sys.exit(subprocess.run([sys.executable, "-m", "pytest", "-qn", "auto", "--tb=short"], cwd=HERE.parent).returncode)


# Each with the most seconds that it may take, so that one that hangs leaves time for the others.
CHECKS = {step: 50, lenet5: 60, default: 100, sweep: 120, profile: 80, tests: SECONDS}


def passes(name: str, seconds: float) -> bool:
    """In a process group of its own, so that neither a crash nor a broken CUDA context reaches the next check."""
    command = [sys.executable, "-uc", f"import gpu; gpu.{name}()"]
    with subprocess.Popen(command, cwd=HERE, start_new_session=True) as process:
        try:
            return process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            print(f"It was stopped after {seconds:.0f} s.")
            return False
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    deadline, limits = time.monotonic() + SECONDS, {check.__name__: limit for check, limit in CHECKS.items()}
    if unknown := set(sys.argv[1:]) - set(limits):
        sys.exit(f"There is no check {min(unknown)}. The checks are: {', '.join(limits)}.")
    os.environ["PACBOUND_DATA_DIR"] = str(Path(measure.data_dir()).resolve())
    print(measure.machine())
    failed = []
    for name in sys.argv[1:] or limits:
        print(f"\n## {name}", flush=True)
        if not passes(name, max(0, min(limits[name], deadline - time.monotonic()))):
            failed.append(name)
    sys.exit(f"\nThese failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
