"""What makes a training step fast on each kind of device. Certification uses none of it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from pacbound.format.evaluation import as_input
from pacbound.format.layers.basic import channels_last
from pacbound.format.support.layers import watching
from pacbound.training.runtime.batches import Batches


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)


@dataclass(frozen=True)
class Shortcuts:
    """The faster forms in which a network was found to run."""

    bfloat16: bool
    channels_last: bool

    @classmethod
    def tried(cls, network: nn.Module, forward: Callable[[Tensor], Tensor], batches: Batches, bfloat16: bool) -> Self:
        """Some layers have no bfloat16 kernel, and `view` fails with the channels last. `forward` runs `network`."""
        x = as_input(batches.x[:8], batches.device)
        convolutions = [layer for layer in network.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d)]

        def works(shortcuts: Self) -> bool:
            try:
                with torch.no_grad(), watching(convolutions, _refuse_faulty_gradient):
                    return bool(shortcuts.run(forward, x).isfinite().all())
            # If the fault is not the shortcut's, training meets it again and reports it.
            except Exception:
                return False

        precisions = (True, False) if bfloat16 and has_bfloat16(batches.device) else (False,)
        layouts = (True, False) if convolutions and x.ndim == 4 else (False,)
        trials = (cls(low, last) for low in precisions for last in layouts if low or last)
        return next(filter(works, trials), cls(bfloat16=False, channels_last=False))

    def run(self, forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            return forward(channels_last(x) if self.channels_last else x).float()


def _refuse_faulty_gradient(layer: nn.Conv2d, x: Tensor, output: Tensor) -> None:
    # In torch 2.11 and 2.13, the CPU's gradient for this shape reads memory that was never written.
    if output.is_cpu and output.dtype == torch.bfloat16 and min(x.shape[2:]) == 1 and max(layer.stride) > 1:
        raise RuntimeError("a strided convolution on a map one pixel wide")
