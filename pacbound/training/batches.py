"""Minibatches for training, from data that stays on the device when it fits and streams when it does not."""

import numpy as np
import torch
from torch import Tensor

from pacbound.core.evaluation import as_input


class Batches:
    def __init__(self, x: np.ndarray, targets: Tensor, device: torch.device) -> None:
        self.device, self.targets = device, targets.to(device)
        self._x = x
        fits = device.type == "cuda" and x.nbytes < torch.cuda.mem_get_info(device)[0] // 2
        self._resident = torch.tensor(x, device=device) if fits else None

    def __len__(self) -> int:
        return len(self._x)

    def split(self, rows: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
        """Rows for `take`, on the host and on the device, moved there all at once."""
        return list(zip(rows.split(size), rows.to(self.device).split(size), strict=True))

    def take(self, host_rows: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        if self._resident is not None:
            x = self._resident[rows]
        else:
            x = torch.from_numpy(self._x[host_rows.numpy()])
            x = x.pin_memory() if self.device.type == "cuda" else x
        return as_input(x, self.device), self.targets[rows]
