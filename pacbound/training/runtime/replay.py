"""Replaying a function's kernels as one CUDA graph. Launched one by one, small kernels leave a GPU mostly idle."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pacbound.format.support.progress import log

# A function may wait for the device while it sets itself up, so it gets this many calls to stop.
_TRIALS = 3


class _Thread(threading.local):
    """One thread's graphs run one after another, so they can share a stream and their working memory."""

    def __init__(self) -> None:
        self.streams: dict[torch.device, torch.cuda.Stream] = {}
        # The shared memory lasts as long as one of its graphs does.
        self.latest: dict[torch.device, torch.cuda.CUDAGraph] = {}


_thread = _Thread()


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Work here can be captured, and overlaps with other threads'. It keeps its place among this thread's work."""
    if device.type != "cuda":
        yield
        return
    outer = torch.cuda.current_stream(device)
    stream = _thread.streams.get(outer.device) or _thread.streams.setdefault(outer.device, torch.cuda.Stream(device))
    stream.wait_stream(outer)
    try:
        # In torch's own thread, every backward pass would use one cuBLAS workspace, whichever stream replays it.
        with torch.cuda.stream(stream), torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        outer.wait_stream(stream)


@dataclass
class _Recording:
    trials: int = 0
    ready: bool = False
    graph: torch.cuda.CUDAGraph | None = None
    inputs: list[Any] = field(default_factory=list)
    output: Any = None


class Replayed(threading.local):
    """Calls `function`. On a GPU it replays the kernels instead, once it has met arguments of these shapes.

    The first argument is a tensor on the device. Whatever else the function reads or changes must be a tensor that
    stays in place, and what it returns holds only until the next replay of any function. One that waits for the
    device, as `.item()` does, is simply called each time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._recordings: dict[tuple[Any, ...], _Recording] = {}

    def __call__(self, first: Tensor, *others: Any) -> Any:
        arguments = first, *others
        if not first.is_cuda:
            return self._function(*arguments)
        key = first.device, *(each.shape if isinstance(each, Tensor) else each for each in arguments)
        recording = self._recordings.get(key) or self._recordings.setdefault(key, _Recording())
        if recording.ready:
            self._capture(recording, arguments)
        if not recording.graph:
            return self._try(recording, arguments) if recording.trials < _TRIALS else self._function(*arguments)
        for place, argument in zip(recording.inputs, arguments, strict=True):
            if isinstance(place, Tensor):
                place.copy_(argument)
        recording.graph.replay()
        return recording.output

    def _try(self, recording: _Recording, arguments: tuple[Any, ...]) -> Any:
        """A real call, which loads the kernels. It is watched, since a capture that fails leaves torch in disorder."""
        before = torch.cuda.get_sync_debug_mode()
        with own_stream(arguments[0].device), warnings.catch_warnings(record=True, action="always") as heard:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = self._function(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode(before)
        recording.trials += 1
        recording.ready = not any("called a synchronizing" in str(warning.message) for warning in heard or ())
        if recording.trials == _TRIALS and not recording.ready:
            log.debug("A step waits for the GPU, so it cannot be replayed as a CUDA graph.")
        return output

    def _capture(self, recording: _Recording, arguments: tuple[Any, ...]) -> None:
        device, graph = arguments[0].device, torch.cuda.CUDAGraph()
        recording.ready, recording.trials = False, _TRIALS
        recording.inputs = [each.clone() if isinstance(each, Tensor) else each for each in arguments]
        earlier = _thread.latest.pop(device, None)
        try:
            # `torch.cuda.graph` would wait for the whole device, and so for every other thread's work.
            with own_stream(device):
                graph.capture_begin(earlier.pool() if earlier else None, capture_error_mode="thread_local")
                try:
                    recording.output = self._function(*recording.inputs)
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            log.debug("A step cannot be captured as a CUDA graph: %s", error)
        else:
            recording.graph = _thread.latest[device] = graph
