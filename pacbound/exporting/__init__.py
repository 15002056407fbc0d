"""The certified classifier in formats that other programs run."""

import warnings
from functools import partial
from pathlib import Path

from pacbound import files
from pacbound.exporting.writers import write_onnx, write_pt2, write_safetensors
from pacbound.format.certificate import Certificate
from pacbound.format.models.network import Classifier
from pacbound.format.priors import user
from pacbound.format.support.errors import InputError, users_code
from pacbound.format.support.libraries import require

_WRITERS = {".pt2": write_pt2, ".onnx": write_onnx, ".safetensors": write_safetensors}


def export(
    classifier: Classifier, certificate: Certificate, path: Path, dataset: object = None, prepared: bool = False
) -> None:
    """A table's ONNX graph takes its raw columns, unless `prepared`. The `dataset` shows how categories are spelt."""
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"Cannot tell a format from the name {path.name}. End it in {', '.join(_WRITERS)}.")
    info = certificate.dataset
    has_features = info.kind == "table" and info.preparation is not None and info.preparation.get("text") is None
    if write is write_onnx and has_features and not prepared:
        require("onnx", "onnx")
        from pacbound.exporting.raw_columns import write_raw_columns

        write = partial(write_raw_columns, dataset=dataset)
    with files.replacing(path) as scratch, users_code(f"Exporting to {path.suffix}"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Torch's own writer aborts the process on a full disk, so each export is made in memory.
        scratch.write_bytes(write(classifier.cpu(), user.probe(info), certificate))
