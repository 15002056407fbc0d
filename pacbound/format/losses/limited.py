"""One inequality for any loss with an upper limit. It adapts to the losses' spread; docs/method.md has the proof.

For a ceiling T above the limit, the mean of T - loss is at least its geometric mean in the sample, times exp(-c/n).
"""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from pacbound.format import arithmetic, evaluation
from pacbound.format.certificate import Certificate, MeanLoss
from pacbound.format.losses import Loss
from pacbound.format.support.errors import InputError

STAKES = 16
# As a share of the loss's scale: what another machine's rounding may add, and what float64's own may.
ALLOWANCE, _ROUND_UP = 1e-4, 1e-10


def ceiling(limit: float, stake: int, n: int, c: float) -> float:
    """The best lies about sqrt(n / 2c) deviations above the mean, and these halve their way down to the limit."""
    return limit * (1 + math.sqrt(n / c) / 2 ** (stake + 1))


def cautious_mean(losses: np.ndarray, top: float) -> float:
    return -top * math.expm1(math.fsum(np.log1p(-losses / top).tolist()) / len(losses))


def bound(cautious: float, limit: float, stake: int, n: int, c: float) -> float:
    """`c` is the complexity before the stake is paid for."""
    gap = -(ceiling(limit, stake, n, c) - cautious) * math.expm1(-(c + math.log(STAKES)) / n)
    return min(limit, cautious + gap + _ROUND_UP * limit)


def best_stake(losses: np.ndarray, limit: float, n: int, c: float) -> tuple[float, int, float]:
    """The lowest bound, with its stake and its cautious mean, for n examples whose losses are like these."""
    means = (cautious_mean(losses, ceiling(limit, stake, n, c)) for stake in range(STAKES))
    return min((bound(mean, limit, stake, n, c), stake, mean) for stake, mean in enumerate(means))


class Limited(Loss):
    """Losses lie between 0 and `limit`, which follows from the declared options and the message."""

    @property
    def allowance(self) -> float:
        return ALLOWANCE * self.limit

    @property
    def range(self) -> float:
        """Between the lowest loss and the highest, which is all that Hoeffding's inequality uses."""
        return self.limit

    @abstractmethod
    def of(self, outputs: Any, labels: Any) -> Any:
        """Each example's loss, as a tensor or an array like `outputs`, before it is limited."""

    def each(self, classifier: Any, x: Any, labels: np.ndarray, device: Any) -> tuple[np.ndarray, np.ndarray]:
        losses, done = np.empty(len(labels)), 0
        for outputs in evaluation.outputs(classifier, x, device, "Measuring the loss"):
            xp = evaluation.library_of(outputs)
            if outputs.dtype not in (xp.float32, xp.float64) or outputs.ndim != 2:
                raise InputError(f"The model gives {outputs.dtype} {tuple(outputs.shape)}, not float32 per example.")
            wanted = labels[done : (done := done + len(outputs))]
            given = (outputs.cpu().double(), xp.tensor(wanted)) if device else (outputs.astype(np.float64), wanted)
            with np.errstate(all="ignore"):
                losses[done - len(outputs) : done] = np.asarray(self.of(*given))
        if done != len(labels):
            raise InputError("The model does not give one output for each example.")
        return self.counted(np.nan_to_num(losses, nan=math.inf, posinf=math.inf, neginf=math.inf))

    def counted(self, losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return losses.clip(0, self.limit), (losses + self.allowance).clip(0, self.limit)

    def measured(self, losses: np.ndarray, c: float) -> dict[str, Any]:
        """What a new certificate claims of these losses."""
        _, stake, mean = best_stake(losses, self.limit, len(losses), c)
        stated = MeanLoss(limit=self.limit, allowance=self.allowance, stake=stake, cautious_mean=mean)
        return {"mean_loss": stated, "train_error": float(losses.mean())}

    def figures(self, claim: Certificate, c: float, exact: bool) -> dict[str, Any]:
        if (
            not (stated := claim.mean_loss)
            or claim.claims
            or claim.required
            or claim.disagreement
            or claim.class_bounds
        ):
            raise InputError("Its loss needs the field mean_loss, and takes no further claims.")
        mean = min(stated.cautious_mean, self.limit)
        hoeffding = min(self.limit, claim.train_error + self.range * math.sqrt(c / (2 * claim.n)))
        return {
            "bound": bound(mean, self.limit, stated.stake, claim.n, c),
            "other_bounds": {"hoeffding": hoeffding},
            "train_errors": min(claim.train_errors, claim.n),
            "train_error": min(claim.train_error, mean * (1 + _ROUND_UP)),
            "mean_loss": stated.model_copy(update={"limit": self.limit, "allowance": self.allowance}),
        }

    def exceeded(self, claim: Certificate, losses: np.ndarray) -> list[str]:
        if not (stated := claim.mean_loss) or claim.claims or claim.disagreement:
            return []
        top = ceiling(self.limit, stated.stake, claim.n, arithmetic.complexity(claim))
        pairs = (losses.mean(), claim.train_error), (cautious_mean(losses, top), stated.cautious_mean)
        return super().exceeded(claim, losses) + [
            f"The model's {name} is {found:.6g}, and the certificate claims {claimed:.6g}."
            for name, (found, claimed) in zip(("mean loss", "cautious mean"), pairs, strict=True)
            if found > claimed + _ROUND_UP * self.limit / 2
        ]
