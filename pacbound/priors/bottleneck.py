"""A bottleneck and its table of labels, fitted on the prior split."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from pacbound.format import evaluation
from pacbound.format.data.task import Examples, Task
from pacbound.format.models.initial import initialise
from pacbound.format.priors import user
from pacbound.format.priors.base import Prior
from pacbound.format.priors.bottleneck import Bottleneck, CellTable, checked_size, saved_form
from pacbound.format.priors.weights import weights_of
from pacbound.priors.fitting import train_weights
from pacbound.priors.options import PriorOptions
from pacbound.priors.split import train_network
from pacbound.training.relabelling import corrections
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import Checkpoints

# Dead codes are revived between rounds.
_ROUNDS, _EPOCHS = 3, 2
# Of the prior split, for the k-means start and for revival.
_SAMPLE = 4096


def train_prior(task: Task, options: PriorOptions, device: torch.device, checkpoints: Checkpoints) -> Prior:
    """Of the task, only the prior split and the schema that was fitted on it are used.

    The network is trained before the bottleneck is put on it, so a sweep over L and G finds it in the checkpoints.
    """
    levels, groups = checked_size(options.bottleneck)
    split, data = task.prior, task.info
    assert split is not None
    model, network, _ = train_network(task, options, device, checkpoints)
    logits = evaluation.run(user.with_logits(network, data).to(device), split.x, device, "Computing features")
    table = CellTable(len(data.classes), levels, groups)
    _fit(table, Examples(distributed.from_leader(lambda: logits), split.y), options.seed, device, checkpoints)
    weights = distributed.from_leader(lambda: weights_of(saved_form(network, table)))
    return Bottleneck(data, model, weights, (levels, groups))


def _fit(table: CellTable, split: Examples, seed: int, device: torch.device, checkpoints: Checkpoints) -> None:
    """Train the map into the bottleneck and the codebook on the network's logits, then fill in the prior's labels."""
    network, sample = initialise(table.with_linear_head(), seed), torch.from_numpy(split.x[:_SAMPLE])

    def move_codes(how: Callable[[torch.Tensor], object]) -> None:
        with torch.no_grad():
            how(table.project(sample))
            table.bottleneck.codebook.copy_(distributed.from_leader(table.bottleneck.codebook.detach))

    # k-means is of use once the classes lie apart, so the first round has no bottleneck.
    train_weights(nn.Sequential(table.project, table.head), split, _EPOCHS, seed, device, checkpoints)
    for turn in range(_ROUNDS):
        move_codes(table.bottleneck.revive if turn else table.bottleneck.start)
        train_weights(network, split, _EPOCHS, seed + turn, device, checkpoints, with_codebook_losses=True)

    # The linear head labels the cells that the split leaves empty, and the majority labels the others.
    cpu, every = torch.device("cpu"), np.arange(len(table.labels))
    guesses = evaluation.run(lambda cells: table.head(table.centres(cells)).argmax(dim=1), every, cpu, "Listing cells")
    table.labels.copy_(torch.from_numpy(guesses))
    shifts, _, _ = corrections(table, evaluation.run(table.cells, split.x, cpu, "Finding the cells"), split.y)
    table.labels.add_(torch.from_numpy(shifts)).remainder_(table.head.out_features)
