"""Data-parallel training under torchrun. Ranks exchange the d coordinates' gradients, never the D weights'."""

import atexit
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from pacbound.training.runtime.launch import launched


def join(device: torch.device) -> torch.device:
    """Enter the group that torchrun has described, if any, and return this rank's device."""
    if not launched():
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return device


def _joined() -> bool:
    """A group that the caller made for some other purpose is none of ours."""
    return launched() and dist.is_initialized()


def size() -> int:
    return dist.get_world_size() if _joined() else 1


def rank() -> int:
    return dist.get_rank() if _joined() else 0


def share(rows: Tensor) -> Tensor:
    """This rank's part. The parts differ in size rather than being padded, so that each row is in exactly one."""
    return rows[rank() :: size()]


def add_up(tensor: Tensor) -> None:
    if size() > 1:
        dist.all_reduce(tensor)


def agreed(value: object) -> bool:
    """Whether every rank has this value."""
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return all(each == value for each in values)


def from_leader[T](work: Callable[[], T]) -> T:
    """The first rank's result on every rank, so that all take the same decisions."""
    box: list[Any] = [work() if rank() == 0 else None]
    if size() > 1:
        dist.broadcast_object_list(box)
    return box[0]
