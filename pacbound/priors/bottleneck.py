"""A bottleneck fitted on the prior split, and the message that corrects its table on the certified examples."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from pacbound.format import bounds, evaluation
from pacbound.format.data.task import UNKNOWN, Examples, Task
from pacbound.format.messages.message import Grid, Header, Quantized, encode
from pacbound.format.models.initial import initialise
from pacbound.format.models.network import Prior
from pacbound.format.priors import user
from pacbound.format.priors.bottleneck import CellTable, checked_size, open_prior, saved_form
from pacbound.format.priors.weights import weights_of
from pacbound.format.projectors.subspace import build_network
from pacbound.format.support.progress import log
from pacbound.priors.fitting import train_weights
from pacbound.priors.split import train_network
from pacbound.settings import MAX_LEVELS, Settings, flag
from pacbound.training.experiment import Experiment
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import Checkpoints

# Dead codes are revived between rounds.
_ROUNDS, _EPOCHS = 3, 2
# Of the prior split, for the k-means start and for revival.
_SAMPLE = 4096
_FOR_SUBSPACES = ("tune", "dim", "quantizer", "levels", "step", "epochs", "quant_epochs", "teacher")


def train_prior(task: Task, settings: Settings, device: torch.device, checkpoints: Checkpoints) -> Prior:
    """Of the task, only the prior split and the schema that was fitted on it are used.

    The network is trained before the bottleneck is put on it, so a sweep over L and G finds it in the checkpoints.
    """
    levels, groups = checked_size(settings.bottleneck)
    if unused := [flag(name) for name in _FOR_SUBSPACES if getattr(settings, name) is not None]:
        log.warning(f"With --bottleneck the message is a table, which makes no use of {', '.join(unused)}.")
    split, data = task.prior, task.info
    assert split is not None
    model, network, _ = train_network(task, settings, device, checkpoints)
    logits = evaluation.run(user.with_logits(network, data).to(device), split.x, device, "Computing features")
    table = CellTable(len(data.classes), levels, groups)
    _fit(table, Examples(distributed.from_leader(lambda: logits), split.y), settings.seed, device, checkpoints)
    weights = distributed.from_leader(lambda: weights_of(saved_form(network, table)))
    return open_prior(model, data, weights, {"bottleneck": [levels, groups]})


def table_message(experiment: Experiment, settings: Settings) -> str:
    """Each cell's symbol is 0 for "as the prior says". A cell is relabelled only where that is worth its bits."""
    task, prior, device = experiment.task, experiment.prior, experiment.features.device
    network = build_network(Header(), task.info, prior)
    assert isinstance(network.body, nn.Sequential)
    *encoder, table = network.body.eval().to(device)
    assert isinstance(table, CellTable)
    features, before = experiment.features.of(network.stem, task.train.x), nn.Sequential(*encoder)
    cells = evaluation.run(lambda x: table.cells(before(x)), features, device, "Finding the cells")
    shifts, gains, right = _corrections(table, cells, task.train.y)

    header = Header("declared", "identity", len(shifts), 0, prior.options, prior.prior_index, task.facts)
    n, candidates = len(task.train), []
    # The cells that save at least 1, 2, 3, 4, 6, ... errors, and last of all none.
    for least in np.unique(np.geomspace(1, gains.max() + 1, 12).round()):
        kept = np.where(gains >= least, shifts, 0)
        reach = int(abs(kept).max())
        message = encode(header, Quantized(Grid(reach), kept + reach))
        errors = n - right - int(gains[gains >= least].sum())
        candidates.append((bounds.catoni(errors, n, bounds.complexity(len(message), settings.delta)), message))
    return distributed.from_leader(lambda: min(candidates)[1])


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
    shifts, _, _ = _corrections(table, evaluation.run(table.cells, split.x, cpu, "Finding the cells"), split.y)
    table.labels.add_(torch.from_numpy(shifts)).remainder_(table.head.out_features)


def _corrections(table: CellTable, cells: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each cell's best shift of its label, the errors that each would save, and the examples that are right already."""
    classes, known = table.head.out_features, (cells >= 0) & (labels != UNKNOWN)
    cells, labels = cells[known], labels[known]
    needed = (labels - table.labels.cpu().numpy()[cells] + classes // 2) % classes - classes // 2
    right = np.bincount(cells[needed == 0], minlength=len(table.labels))
    shifts, gains = np.zeros_like(right), np.zeros_like(right)
    # Small shifts come first, since they need a smaller alphabet. A message's grid has at most MAX_LEVELS values.
    for shift in sorted(np.unique(needed[abs(needed) <= MAX_LEVELS // 2]), key=abs):
        gain = np.bincount(cells[needed == shift], minlength=len(right)) - right
        shifts, gains = np.where(gain > gains, shift, shifts), np.maximum(gain, gains)
    return shifts, gains, int(right.sum())
