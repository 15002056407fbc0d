"""TRAINQUANTIZE of Algorithm 9: from trained coordinates to symbols and a codebook."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, cast

from pacbound.format.messages import decode
from pacbound.format.messages.codebooks import Quantized
from pacbound.format.messages.in_subspace import InSubspace
from pacbound.format.messages.tree import Path
from pacbound.training.options import QuantizerOptions
from pacbound.training.problem import Problem, Trained
from pacbound.training.quantizers import QUANTIZERS
from pacbound.training.runtime import distributed, turns
from pacbound.training.runtime.checkpoints import digest

# Rounding that costs this many times what it should was too coarse.
TOO_COARSE = 2
# Rounding changes about one answer for each coordinate. A sample with so many of those tells its cost to a sixth.
_ROUGH_COORDINATES = 128


class Quantizer(ABC):
    # The option that the search varies if it was left out: levels, step or none.
    searched: ClassVar[str | None] = None

    def __init__(self, problem: Problem, trained: Trained, options: QuantizerOptions) -> None:
        self.problem, self.trained, self.options = problem, trained, options
        self.key = digest(trained.key, options)
        # For the checkpoints of any training on the way.
        self.unfinished = digest(self.key, "unfinished")

    @abstractmethod
    def quantize(self) -> Quantized | Path:
        """`problem.best` picks among candidates."""


def quantizer_kind(options: QuantizerOptions) -> type[Quantizer]:
    # A user's own brings its kind with it.
    return QUANTIZERS[options.quantizer] if isinstance(options.quantizer, str) else options.quantizer


def train_quantized(problem: Problem, trained: Trained, options: QuantizerOptions) -> Quantized | Path:
    quantizer, checkpoints = quantizer_kind(options)(problem, trained, options), problem.checkpoints
    with turns.alone(quantizer.key):
        if saved := checkpoints.load(quantizer.key):
            return cast(InSubspace, decode(saved["message"], len(problem.opening.facts))).quantized
        found = quantizer.quantize()
        best = distributed.from_leader(lambda: found)
        checkpoints.save(quantizer.key, {"message": problem.encode(best)})
        checkpoints.discard(quantizer.unfinished)
        return best


def lattice_step(problem: Problem, trained: Trained, options: QuantizerOptions) -> float:
    return options.step or max(round(problem.lattice_step(trained), 2), 0.05)


def rounding_excess(problem: Problem, trained: Trained, rounded: Quantized | Path, *, roughly: bool) -> float:
    """What rounding cost the bound in errors, over what it costs at the best step.

    That cost grows as step^2 and the length falls as d ln(step), so at the best step it equals d / 2 nats of message.
    """
    bits, share = len(problem.encode(rounded)), min(1, _ROUGH_COORDINATES / problem.dim) if roughly else 1

    def measured() -> float:
        [error], [score] = problem.errors([trained.z], share), problem.scores([rounded], share)
        unrounded, longer = (problem.aim.bound(error, bits + more) for more in (0, problem.dim / 2 / math.log(2)))
        return (score - unrounded) / max(longer - unrounded, 1e-9 * longer)

    return distributed.from_leader(measured)
