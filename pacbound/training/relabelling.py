"""The message that corrects a bottleneck's table of labels on the certified examples."""

import numpy as np
from torch import nn

from pacbound.format import bounds, evaluation
from pacbound.format.data.task import UNKNOWN
from pacbound.format.limits import MAX_LEVELS
from pacbound.format.messages.codebooks import Grid, Quantized
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models import MODELS
from pacbound.format.priors.bottleneck import CellTable
from pacbound.training.encoding import encode
from pacbound.training.experiment import Experiment
from pacbound.training.lengths import complexity_of_bits
from pacbound.training.runtime import distributed


def table_message(experiment: Experiment) -> str:
    """Each cell's symbol is 0 for "as the prior says". A cell is relabelled only where that is worth its bits."""
    task, prior, device = experiment.task, experiment.prior, experiment.features.device
    network = prior.unchanged()
    assert isinstance(network.body, nn.Sequential)
    *encoder, table = network.body.eval().to(device)
    assert isinstance(table, CellTable)
    features, before = experiment.features.of(network.stem, task.train.x), nn.Sequential(*encoder)
    cells = evaluation.run(lambda x: table.cells(before(x)), features, device, "Finding the cells")
    shifts, gains, right = corrections(table, cells, task.train.y)

    header = Header("declared", "identity", len(shifts), 0, dict.fromkeys(MODELS.kinds["declared"].options, 0))
    n, candidates = len(task.train), []
    # The cells that save at least 1, 2, 3, 4, 6, ... errors, and last of all none.
    for least in np.unique(np.geomspace(1, gains.max() + 1, 12).round()):
        kept = np.where(gains >= least, shifts, 0)
        reach = int(abs(kept).max())
        message = encode(experiment.opening, header, Quantized(Grid(reach), kept + reach))
        errors = n - right - int(gains[gains >= least].sum())
        candidates.append((bounds.catoni(errors, n, complexity_of_bits(len(message), experiment.delta)), message))
    return distributed.from_leader(lambda: min(candidates)[1])


def corrections(table: CellTable, cells: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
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
