"""Minibatches for training, from data that stays on the device when it fits and streams when it does not."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pacbound.format import evaluation
from pacbound.training.runtime import distributed
from pacbound.training.runtime.placement import resident


class Batches:
    def __init__(self, x: np.ndarray | Tensor, targets: Tensor, device: torch.device) -> None:
        self.device, self.x, self.targets = device, resident(x, device), targets.to(device)

    def __len__(self) -> int:
        return len(self.x)

    def split(self, order: Tensor, size: int) -> Iterator[tuple[Tensor, ...]]:
        """The arguments of `take` for this rank's share of each batch. `order` is on the host."""
        for on_host, rows in zip(order.split(size), order.to(self.device).split(size), strict=True):
            if self.x.device == rows.device:
                yield (distributed.share(rows),)
            else:
                x = self.x.index_select(0, distributed.share(on_host))
                yield distributed.share(rows), x.to(self.device, non_blocking=True)

    def take(self, rows: Tensor, streamed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x = self.x.index_select(0, rows) if streamed is None else streamed
        return evaluation.as_input(x), self.targets.index_select(0, rows)
