"""Where a run's time goes, phase by phase, and a profile of the start of its slowest call.

    python benchmarks/phases.py config=mnist-lenet5 device=cuda

The arguments are those of `pacbound.compute`. The run is made twice: once to be timed, and once to be profiled.
"""

import pkgutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch

import pacbound
from pacbound.listening import listening

# What one phase calls of another counts for that other.
PHASES = {
    "reading data": ["preparation.open_task"],
    "building models": ["format.projectors.subspace.network_of"],
    "features": ["training.features.Features.compute"],
    "errors": ["format.evaluation.predict"],
    "training": ["training.runtime.descent._Training.run_epoch", "training.head.problem.HeadProblem.fit"],
    "curvature": ["training.head.curvature.head_metric"],
    "beam search": ["training.beam.nearby_points"],
    "choosing a message": ["training.problem.Problem.best"],
    "checkpoints": [f"training.runtime.checkpoints.Checkpoints.{name}" for name in ("save", "load")],
}
# A profiler records every kernel, so it is stopped after this many steps or batches.
PROFILED_STEPS = 200


def run(options: dict[str, str], around: Callable) -> None:
    """`around(phase)` is a context manager for each call of a phase."""

    def wrapped(phase: str, function: Callable) -> Callable:
        def call(*arguments, **named):
            with around(phase):
                return function(*arguments, **named)

        return call

    with ExitStack() as patches:
        for phase, names in PHASES.items():
            for name in (f"pacbound.{name}" for name in names):
                patches.enter_context(mock.patch(name, wrapped(phase, pkgutil.resolve_name(name))))
        with around("the rest"):
            pacbound.compute(**options)


def timed(options: dict[str, str]) -> list[tuple[str, float]]:
    """Each call's phase and its own seconds, in the order in which the calls begin."""
    calls: list[tuple[str, float]] = []

    @contextmanager
    def around(phase: str) -> Iterator[None]:
        place, began = len(calls), time.perf_counter()
        calls.append((phase, 0))
        yield
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        calls[place] = phase, time.perf_counter() - began - sum(seconds for _, seconds in calls[place:])

    run(options, around)
    return calls


class _ProfiledError(BaseException):
    """Ends the second run."""


def profile(options: dict[str, str], wanted: int) -> str:
    profiler, places, steps = torch.profiler.profile(), iter(range(sys.maxsize)), iter(range(sys.maxsize))

    def count(*_: object) -> None:
        if next(steps) == PROFILED_STEPS:
            raise _ProfiledError

    @contextmanager
    def around(phase: str) -> Iterator[None]:
        if next(places) != wanted:
            yield
            return
        with profiler, listening(count):
            yield
        raise _ProfiledError

    try:
        run(options, around)
    except _ProfiledError:
        order = "self_device_time_total" if torch.cuda.is_initialized() else "self_cpu_time_total"
    rows = sorted(profiler.key_averages(), key=lambda row: -getattr(row, order))[:12]
    return "\n".join(f"{getattr(row, order) / 1000:8.1f} ms {row.count:6} x {row.key[:100]}" for row in rows)


def main() -> None:
    options = dict(argument.split("=", 1) for argument in sys.argv[1:])
    calls, totals = timed(options), Counter()
    for phase, seconds in calls:
        totals[phase] += seconds
    print("; ".join(f"{phase} {seconds:.2f} s" for phase, seconds in totals.most_common()))
    slowest = next(phase for phase, _ in totals.most_common() if phase in PHASES)
    # The median call shows what the phase usually does, without the loading of libraries that its first call brings.
    own = sorted((seconds, place) for place, (phase, seconds) in enumerate(calls) if phase == slowest)
    print(f"A profile of {slowest}:\n{profile(options, own[len(own) // 2][1])}")


if __name__ == "__main__":
    main()
