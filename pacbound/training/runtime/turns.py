"""Several runs side by side on one GPU, which a single small network leaves mostly idle.

Each run has a thread, but only the one whose turn it is runs any code, and it gives way only while it waits for its
training steps. So the runs overlap on the device alone, and never meet in a cache or in torch's global settings.
"""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import torch


class _Stopped(BaseException):
    """Ends a run whose result is no longer wanted."""


class _Turns:
    """A lock that goes to whoever has waited longest."""

    def __init__(self) -> None:
        self._queue: deque[threading.Event] = deque()
        self._guard = threading.Lock()
        self.stages: dict[str, threading.Lock] = {}
        self.stopped = False

    def take(self) -> None:
        with self._guard:
            self._queue.append(mine := threading.Event())
            self._queue[0].set()
        mine.wait()
        if self.stopped:
            raise _Stopped

    def leave(self) -> None:
        with self._guard:
            self._queue.popleft()
            if self._queue:
                self._queue[0].set()


_turns: contextvars.ContextVar[_Turns | None] = contextvars.ContextVar("turns", default=None)


def side_by_side[T, R](work: Callable[[T], R], items: Sequence[T], at_once: int) -> Generator[tuple[T, R]]:
    """Yield each item with its result, as it ends. Closing the generator stops the others."""
    turns = _Turns()

    def in_turn(item: T) -> R:
        _turns.set(turns)
        try:
            turns.take()
            return work(item)
        finally:
            turns.leave()

    pool = ThreadPoolExecutor(at_once)
    try:
        running = {pool.submit(contextvars.copy_context().run, in_turn, item): item for item in items}
        for future in as_completed(running):
            yield running[future], future.result()
    finally:
        turns.stopped = True
        pool.shutdown(cancel_futures=True)


def give_way(device: torch.device) -> None:
    """Let the other runs, if there are any, go on until the device has done what this one has asked of it."""
    if turns := _turns.get():
        done = torch.cuda.Event(blocking=True) if device.type == "cuda" else None
        if done:
            done.record(torch.cuda.current_stream(device))
        turns.leave()
        try:
            if done:
                done.synchronize()
        finally:
            turns.take()


@contextmanager
def alone(key: str) -> Iterator[None]:
    """Of the runs that need one stage, the first does it, and the others then find it in the checkpoints."""
    if not (turns := _turns.get()):
        yield
        return
    stage = turns.stages.setdefault(key, threading.Lock())
    # Waiting is not a chance for the others to go first, unless one of them has this stage.
    waited = not stage.acquire(blocking=False)
    if waited:
        turns.leave()
        stage.acquire()
    try:
        if waited:
            turns.take()
        yield
    finally:
        stage.release()
