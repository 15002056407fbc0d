"""Rademacher complexity of the 0-1 loss (section 6.3): a lower estimate by fitting, and upper bounds by counting."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor
from torch.nn import functional

from pacbound.analysis.cushions import margins
from pacbound.analysis.records import Complexity
from pacbound.format import evaluation
from pacbound.format.data.task import Examples
from pacbound.format.seeds import Stream
from pacbound.training.runtime.acceleration import Shortcuts
from pacbound.training.runtime.batches import Batches
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.training.runtime.descent import Goal, Schedule, descend
from pacbound.training.subspace import TrainableSubspace

_EPOCHS, _LR, _BATCH_SIZE = 20, 0.2, 64


def massart(bits: int, m: int) -> float:
    """Lemma 6.11.1 over the fewer than 2^(l + 1) messages of at most l bits. A vector of losses has |t| <= sqrt(m)."""
    return math.sqrt(2 * (bits + 1) * math.log(2) / m)


def covering(bits: int, m: int) -> float:
    """Theorem 6.11, with ln N for its N, where two vectors of losses are as far apart as the share that differs.

    The messages cover themselves at any radius. All of {0, 1}^m is covered at radius r by at most
    (1 + m ln 2) 2^m / C(m, r) points (Lovasz 1975), which is fewer when the message is long for its examples.
    """
    r = np.arange(m // 2 + 1)
    cube = math.log1p(m * math.log(2)) + m * math.log(2) - (gammaln(m + 1) - gammaln(r + 1) - gammaln(m - r + 1))
    return min(massart(bits, m), float((r / m + np.sqrt(2 * cube / m)).min()))


def complexity(bits: int, m: int, error: float, delta: float, estimate: float | None = None) -> Complexity:
    """With Theorem 6.8's second statement, the one for the empirical complexity."""
    figures: dict[Any, float] = {} if estimate is None else {"estimate": estimate}
    figures |= {"massart": massart(bits, m), "covering": covering(bits, m)}
    confidence = 3 * math.sqrt(math.log(2 / delta) / m)
    theorem = {name: error + 2 * max(value, 0) + confidence for name, value in figures.items()}
    return Complexity(m=m, error=error, figures=figures, theorem=theorem)


def fit_signs(subspace: TrainableSubspace, examples: Examples, seed: int, draw: int, device: torch.device) -> float:
    """Train to err exactly where a random sign is +1, and return the mean of sign x (loss - 1/2).

    The 1/2 changes no expectation, and takes away the variance of the signs' own mean.
    """
    signs = np.where(Stream(seed, f"signs {draw}").uniform(len(examples)) < 0.5, 1, -1)
    z = torch.zeros(subspace.header.dim, device=device, requires_grad=True)

    def losses(x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits = shortcuts.run(forward, x)
        against = targets[:, 1] * margins(logits, targets[:, 0]).nan_to_num(neginf=0)
        return functional.softplus(against), against > 0

    batches = Batches(examples.x, torch.from_numpy(np.stack([examples.y, signs], axis=1)), device)
    forward = partial(subspace, z)
    shortcuts = Shortcuts.tried(subspace, forward, batches, bfloat16=True)
    schedule = Schedule(_EPOCHS, _LR, _BATCH_SIZE, seed)
    descend(Goal([z], losses), batches, schedule, Checkpoints(), "signs", f"Fitting random signs, draw {draw + 1}")
    wrong = evaluation.predict(subspace.body_at(z), examples.x, device).wrong(examples.y)
    return float((signs * (wrong - 0.5)).mean())
