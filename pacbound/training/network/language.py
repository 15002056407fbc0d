"""A language model. A pass over a corpus may take longer than the whole budget, so samples stand in for it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pacbound.training.effort import EFFORTS
from pacbound.training.network.problem import NetworkProblem
from pacbound.training.options import TrainingOptions
from pacbound.training.problem import Trained, training_sample
from pacbound.training.runtime.acceleration import Shortcuts
from pacbound.training.runtime.batches import Batches

# Candidates are compared on so many batches.
_COMPARED = 64


class LanguageProblem(NetworkProblem):
    @cached_property
    def shortcuts(self) -> Shortcuts:
        return Shortcuts(bfloat16=False, channels_last=False)

    @property
    def _largest_batch(self) -> int:
        scorer: Any = self.subspace.body
        return scorer.largest_batch

    def train(self, options: TrainingOptions) -> Trained:
        """Without --epochs, it reads at most as many documents as the budget has steps for."""
        options = replace(options, batch_size=min(options.batch_size, self._largest_batch))
        if options.epochs is None:
            # A pretrained model's steps are slow, and it has little to learn.
            steps = EFFORTS[options.effort].steps // (16 if self.pretrained else 1)
            rows = training_sample(len(self.x), steps * options.batch_size)
            self.batches = Batches(self.x[rows], self.targets[rows], self.device)
            options = replace(
                options, epochs=min(steps * options.batch_size // len(rows), EFFORTS[options.effort].epochs // 5)
            )
        return super().train(options)

    @cached_property
    def compared(self) -> np.ndarray:
        return training_sample(len(self.x), _COMPARED * self._largest_batch)
