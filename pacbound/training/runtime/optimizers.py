"""The two optimizers. Their steps use only tensors that stay in place, so a step can be captured on a GPU."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw

# Up to this d, curvature is one d x d matrix. Beyond it, it is kept in blocks.
FULL_CURVATURE = 4608
_BLOCK = 256
_WARM_UP = 0.03
_ADAM = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Optimizer(Protocol):
    def prepare(self, index: int, steps: int, pace: float = 1) -> None:
        """On the host, before step `index` of `steps`. `pace` multiplies the learning rate."""

    def step(self, gradients: Sequence[Tensor]) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def decayed(index: int, steps: int) -> float:
    """A short warm-up, then a straight line to zero."""
    done = (index + 0.5) / steps
    return min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


class Adam:
    """AdamW, with a peak learning rate for each group of parameters.

    This is torch's kernel without its class, whose first use imports the whole compiler.
    """

    def __init__(self, groups: Sequence[tuple[Sequence[Tensor], float]], weight_decay: float = 0.0) -> None:
        self._parameters = [parameter.detach() for group, _ in groups for parameter in group]
        ends = itertools.accumulate(len(group) for group, _ in groups)
        self._groups = [
            (slice(end - len(group), end), peak, group[0].new_zeros(()))
            for (group, peak), end in zip(groups, ends, strict=True)
        ]
        self._options: dict[str, Any] = _ADAM | {"weight_decay": weight_decay, "fused": True}
        self._state = {
            "means": [torch.zeros_like(parameter) for parameter in self._parameters],
            "squares": [torch.zeros_like(parameter) for parameter in self._parameters],
            "steps": [parameter.new_zeros(()) for parameter in self._parameters],
        }

    def prepare(self, index: int, steps: int, pace: float = 1) -> None:
        for _, peak, rate in self._groups:
            rate.fill_(pace * peak * decayed(index, steps))

    def step(self, gradients: Sequence[Tensor]) -> None:
        # The fused kernel needs the two to be laid out alike.
        alike = [
            gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
            for parameter, gradient in zip(self._parameters, gradients, strict=True)
        ]
        for part, _, rate in self._groups:
            means, squares, steps = (tensors[part] for tensors in self._state.values())
            adamw(self._parameters[part], alike[part], means, squares, [], steps, lr=rate, **self._options)

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensors in self._state.items():
            for tensor, value in zip(tensors, state[name], strict=True):
                tensor.copy_(value)


class Preconditioned:
    """Momentum descent on one vector, preconditioned by the inverse covariance of its recent gradients.

    That covariance is in proportion to the loss's curvature. Coordinate i lies in block i % blocks at place
    i // blocks, and only the first `free` places of each block move.
    """

    _HELD = 128

    def __init__(self, z: Tensor, lr: float) -> None:
        self.z, self.lr = z, lr
        self.blocks = 1 if len(z) <= FULL_CURVATURE else math.ceil(len(z) / _BLOCK)
        self.width = self.free = math.ceil(len(z) / self.blocks)
        self.covariance = z.new_zeros(self.blocks, self.width, self.width)
        self._inverse = torch.eye(self.width, device=z.device).repeat(self.blocks, 1, 1)
        self._recent = z.new_zeros(self._HELD, self.blocks, self.width)
        self._slot = torch.zeros(1, dtype=torch.int64, device=z.device)
        self._momentum, self._length = z.new_zeros(self.blocks, self.width), z.new_zeros(())
        self._seen, self._pending, self.stale = 0, 0, False

    def in_blocks(self, vector: Tensor) -> Tensor:
        padding = self.blocks * self.width - len(vector)
        return (functional.pad(vector, (0, padding)) if padding else vector).view(self.width, self.blocks).T

    def from_blocks(self, blocks: Tensor) -> Tensor:
        return blocks.T.flatten()[: len(self.z)]

    def prepare(self, index: int, steps: int, pace: float = 1) -> None:
        self.advance(pace * self.lr * decayed(index, steps))

    def advance(self, lr: float) -> None:
        # As in Adam, the learning rate sets the size of a step: here a quarter of it for each moving coordinate.
        self._length.fill_(lr / 4 * math.sqrt(min(self.free * self.blocks, len(self.z))))
        if self._pending == self._HELD or self._seen in (4, 12, 28, 60):
            self.absorb()
            # Inverting costs width^3, so a wide block is inverted less often once the estimate has settled.
            self.stale |= self._seen < 4 * self._HELD or self._seen // self._HELD % math.ceil(self.width / 1200) == 0
        if self.stale:
            self._invert()
        self._seen += 1
        self._pending += 1

    def absorb(self) -> None:
        """Fold the gradients held since the last call into the running covariance."""
        if self._pending:
            share = min(0.5, self._pending * max(2 / self._seen, 1 / (2 * self.width)))
            held = self._recent[: self._pending].transpose(0, 1)
            self.covariance.baddbmm_(held.mT, held, beta=1 - share, alpha=share / self._pending)
            self._pending = 0
            self._slot.zero_()

    def metric(self, scale: float | Tensor) -> Tensor:
        """Upper Cholesky factors of I + scale * covariance, among the free places."""
        # The limit keeps the condition number within what float32 can factorise.
        limit = 1e5 / (torch.linalg.matrix_norm(self.covariance).amax() + 1e-30)
        matrices = self.covariance[:, : self.free, : self.free] * limit.clamp(max=scale)
        matrices.diagonal(dim1=1, dim2=2).add_(1)
        return torch.linalg.cholesky_ex(matrices, upper=True).L

    def _invert(self) -> None:
        self.stale = False
        # A covariance from few gradients is trusted less.
        damping = 0.1 + 30 / max(self._seen, 1)
        # The mean eigenvalue without the one or two huge ones that uncentred inputs give, which the norm is near.
        trace = self.covariance.diagonal(dim1=1, dim2=2).sum()
        typical = (trace - 0.99 * torch.linalg.matrix_norm(self.covariance).sum()) / len(self.z)
        factors = self.metric(1 / (damping * typical + 1e-30))
        # A diverged run has no factor. It is reported at the end of its epoch.
        factors.diagonal(dim1=1, dim2=2).nan_to_num_(1, 1, 1).clamp_(min=0.5)
        self._inverse.zero_()[:, : self.free, : self.free] = torch.cholesky_inverse(factors, upper=True)

    def step(self, gradients: Sequence[Tensor]) -> None:
        gradient = self.in_blocks(gradients[0])
        self._recent.index_copy_(0, self._slot, (gradient - self._momentum)[None])
        self._slot += 1
        direction = self.from_blocks((self._momentum.lerp_(gradient, 0.1)[:, None] @ self._inverse)[:, 0])
        self.z.detach().addcmul_(direction, self._length / (direction.norm() + 1e-20), value=-1)

    def state_dict(self) -> dict[str, Any]:
        """The inverse is not saved. It is formed afresh here as well as after loading, so that the two agree."""
        self.absorb()
        self.stale = True
        return {name: getattr(self, name) for name in ("free", "stale", "covariance", "_momentum", "_seen")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value.to(self.z.device, copy=True) if isinstance(value, Tensor) else value)
