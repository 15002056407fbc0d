"""Budgets. They count work rather than seconds, so that a run gives the same message however busy the machine is."""

import math
from dataclasses import dataclass

from pacbound.training.options import TrainingOptions


@dataclass(frozen=True)
class Effort:
    # Of L-BFGS, for a linear head.
    iterations: int
    # Of the beam, in lattice rounding.
    width: int
    # Steps of Adam, for a network; never more than `epochs` passes.
    steps: int
    epochs: int
    # Moves that the search may make along each of its axes, and how often a head's search goes through them all.
    moves: int
    rounds: int
    # Passes over a prior split.
    prior_epochs: int


EFFORTS = {
    "quick": Effort(iterations=24, width=32, steps=1_000, epochs=60, moves=0, rounds=1, prior_epochs=4),
    "normal": Effort(iterations=120, width=1024, steps=8_000, epochs=100, moves=3, rounds=1, prior_epochs=16),
    "thorough": Effort(iterations=240, width=4096, steps=32_000, epochs=300, moves=6, rounds=2, prior_epochs=60),
}


def epochs_for(options: TrainingOptions, examples: int) -> int:
    if options.epochs is not None:
        return options.epochs
    effort = EFFORTS[options.effort]
    return min(effort.epochs, epochs_of(effort.steps, examples, options.batch_size))


def epochs_of(steps: int, examples: int, batch_size: int) -> int:
    return math.ceil(steps / math.ceil(examples / batch_size))
