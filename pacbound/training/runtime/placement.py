"""Keeping data and features on the device, where there is room for them."""

import numpy as np
import torch
from torch import Tensor

from pacbound.format import evaluation
from pacbound.format.evaluation import Function
from pacbound.format.support import storage


def has_room(device: torch.device, size: int) -> bool:
    """Whether this many bytes of data would leave most of a device's free memory to the work on them."""
    if device.type != "cuda":
        return device.type != "cpu"
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return size < (torch.cuda.mem_get_info(device)[0] + unused) // 2


def resident(x: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Data on the device if there is room for it. Otherwise it is left where it is, and not copied."""
    data = torch.as_tensor(x)
    return data.to(device) if data.is_cpu and has_room(device, data.nbytes) else data


def run_resident(
    function: Function, x: np.ndarray | Tensor, device: torch.device, stage: str, rows: np.ndarray | None = None
) -> Tensor:
    """The outputs for all of `x`, or for some rows. They stay on the device if there is room for them."""
    kept, start = torch.empty(0), 0
    for output in evaluation.outputs(function, x, device, stage, rows):
        if start == 0:
            kept = _allocate((len(x if rows is None else rows), *output.shape[1:]), output, device)
        kept[start : start + len(output)].copy_(output)
        start += len(output)
    return kept


def _allocate(shape: tuple[int, ...], like: Tensor, device: torch.device) -> Tensor:
    request = shape, torch.empty(0, dtype=like.dtype).numpy().dtype, "The model's output"
    if has_room(device, storage.check_size(*request)):
        return like.new_empty(shape)
    return torch.from_numpy(storage.allocate(*request))
