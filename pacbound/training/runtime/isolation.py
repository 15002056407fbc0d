"""Keeping training apart from the program that calls it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Training has gradients whatever the caller's mode, repeats exactly, and leaves the caller's state as it was."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before
