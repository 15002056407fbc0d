"""How a certificate knows its declared model again: by the shapes of its weights, and by what the classifier computes.

So its code may be rewritten, as long as its parameters keep their order and their initial values.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pacbound.format import evaluation
from pacbound.format.certificate import DatasetInfo, ProbeOutputs
from pacbound.format.layers.near_ties import spoiling_near_ties
from pacbound.format.seeds import Stream

if TYPE_CHECKING:
    from torch import nn

    from pacbound.format.models.network import Classifier

_VALUES = 8
_TOLERANCE = 10 * evaluation.NEAR_TIE
# The range of each made-up input. A model may refuse some, as it does tokens beyond its vocabulary.
_RANGES = {
    "uint8": ((0, 1), (0, 1), (0, 0.2), (0.7, 1)),
    "float32": ((0, 1), (-1, 1), (-4, 4), (0, 30), (-300, 300), (0, 10_000)),
    "int64": ((0, 2), (0, 8), (0, 32), (0, 128), (0, 1024), (0, 16_384)),
}


def shapes_sha256(network: "nn.Module") -> str:
    return hashlib.sha256(repr([tuple(parameter.shape) for parameter in network.parameters()]).encode()).hexdigest()


def probe_outputs(classifier: "Classifier", data: DatasetInfo) -> ProbeOutputs:
    """None stands for outputs that another machine might not find again: those near a tie, or too sensitive."""
    with spoiling_near_ties():
        pairs = zip(_outputs(classifier, data), _outputs(classifier, data, nudge=1e-5), strict=True)
        return tuple(
            tuple(float(f"{value:.6g}") for value in row) if row and _close(row, nudged, _TOLERANCE / 4) else None
            for row, nudged in pairs
        )


def computes_the_same(claim: ProbeOutputs | None, classifier: "Classifier", data: DatasetInfo) -> bool:
    return all_close(claim, list(_outputs(classifier, data)))


def all_close(claim: ProbeOutputs | None, found: Sequence[Sequence[float] | None]) -> bool:
    if claim is None or len(claim) != len(found):
        return False
    return all(claimed is None or _close(claimed, row, _TOLERANCE) for claimed, row in zip(claim, found, strict=True))


def _close(row: Sequence[float], other: Sequence[float] | None, tolerance: float) -> bool:
    if not other or len(other) != len(row):
        return False
    # A row can be small by cancellation, with rounding errors as large as any other's.
    scale = max(0.01, *map(abs, row))
    return all(abs(a - b) <= tolerance * scale for a, b in zip(row, other, strict=True))


def _outputs(classifier: "Classifier", data: DatasetInfo, nudge: float = 0) -> Iterator[list[float] | None]:
    """For each input, the first outputs of any stem, and then the first logits. None where the model gives none.

    This moves the classifier to the CPU, since on a GPU a token out of range would end the process.
    """
    import torch

    stream, stages = Stream(0, "probe outputs"), list(classifier.cpu().children())
    for low, high in _RANGES[data.input_dtype]:
        values, signs = stream.uniform(2, 1, *data.input_shape)
        x = torch.from_numpy(low + (high - low) * values)
        x = x.long() if data.input_dtype == "int64" else (x * torch.from_numpy(1 + nudge * (2 * signs - 1))).float()
        rows: list[list[float] | None] = [None] * len(stages)
        with suppress(Exception), evaluation.exact():
            for place, stage in enumerate(stages):
                x = stage(x)
                first = x.flatten()[:_VALUES]
                rows[place] = first.tolist() if first.isfinite().all() else None
        yield from rows
