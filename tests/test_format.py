"""Stored certificates, one of each kind, which every later release must verify.

Running this file writes those that are missing. It never replaces one.
"""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pacbound
from pacbound.core.seeds import Stream
from pacbound.models import hub
from pacbound.models.initial import initialise
from pacbound.models.ordinary import for_prior_split
from pacbound.models.user import probe

FIXTURES = Path(__file__).parent / "fixtures"
BRIEF = {"effort": "quick", "epochs": 8, "quant_epochs": 4, "dim": 90}


def small(input_shape, num_classes):
    layers = [nn.Flatten(), nn.Linear(int(np.prod(input_shape)), 12), nn.BatchNorm1d(12), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(12, num_classes))


def pretrained():
    return initialise(small((64,), 10), 7)


def table(folder):
    a, b, c = Stream(0, "fixture").uniform(3, 400)
    rows = (
        f"{i},{x:.3f},{'uvw'[int(3 * y)]},{'?' if z < 0.1 else int(99 * z)},{'yes' if x + y > 1.4 else 'no'}"
        for i, (x, y, z) in enumerate(zip(a, b, c, strict=True))
    )
    (folder / "table.csv").write_text("\n".join(["id,size,kind,age,label", *rows]))
    return folder / "table.csv"


def visits(folder):
    lines = table(folder).read_text().replace("id,", "patient,").splitlines()
    (folder / "table.csv").write_text("\n".join([*lines, *lines[1:50]]))
    return folder / "table.csv"


def deployed():
    """It has an output for a third class, which the data lacks."""
    network = nn.Linear(5, 3)
    network.load_state_dict({"weight": torch.eye(3, 5), "bias": torch.tensor([0.0, 0.0, -40.0])})
    return network


def numbered(folder):
    x, y = floats(folder)
    return x, (y == "right").astype(int)


def pixels(folder=None):
    x, y = (Stream(0, "fixture").uniform(120, 10, 10, 3) * 120).astype(np.uint8), np.arange(120) % 2
    x[np.arange(120), 2 + 5 * y, :, y] += 130
    return x, y


def floats(folder):
    x = Stream(0, "fixture").normal(400, 5).astype(np.float32) * 30 + 7
    return x, np.where(x[:, 0] > x[:, 1], "left", "right")


def photos(folder):
    for i, (image, label) in enumerate(zip(*pixels(), strict=True)):
        (folder / "photos" / "ab"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "photos" / "ab"[label] / f"{i}.png")
    return folder / "photos"


KINDS = {
    "scattering": {"model": "scattering", "model_options": "size=1,mirror=1,upright=1", "dim": 200},
    "scattering-colour": {"model": "scattering", "dataset": pixels, "dim": 12},
    "linear-dense": {"model": "linear", "projector": "dense", "levels": 5, "seed": 3},
    "mlp-kron-sum": {"model": "mlp", "projector": "kron-sum", "quantizer": "uniform"},
    "lenet5": {"model": "lenet5", "levels": 7},
    "cnn": {"model": "cnn", "model_options": "mirror=1,upright=1"},
    "resnet20": {"model": "resnet20", "dataset": pixels, "dim": 30},
    "rim": {"model": "rim"},
    "transformer": {"model": "transformer"},
    "conv-filters": {"model": "cnn", "projector": "conv-filters", "epsilon": 2.0, "dim": 300},
    "table": {"model": "additive", "dataset": table, "label": "label", "dim": 12},
    "groups": {
        "model": "linear",
        "dataset": visits,
        "group": "patient",
        "duplicates": "drop",
        "classes": "no,yes",
        "dim": 6,
    },
    "floats": {"model": "linear", "dataset": floats, "dim": 6},
    "photos": {"model": "linear", "dataset": photos, "dim": 20},
    "controls": {"model": "linear", "train_size": 700, "shuffle_pixels": True, "shuffle_labels": True},
    "user": {"model": small},
    "transfer": {"model": pretrained, "pretrained_on": "nothing"},
    "transfer-norm": {"model": pretrained, "pretrained_on": "nothing", "tune": "norm"},
    "deployed": {"model": deployed, "dataset": numbered, "pretrained_on": "nothing", "tune": "none"},
    "split": {"model": small, "prior_fraction": 0.5, "dim": 9},
    "bottleneck": {"model": small, "prior_fraction": 0.5, "bottleneck": (8, 2)},
}


def with_data(options, folder):
    return options | {"dataset": options["dataset"](folder) if "dataset" in options else "digits"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_certificate_verifies(kind, tmp_path):
    options = with_data(KINDS[kind], tmp_path)
    verdict = pacbound.verify(FIXTURES / f"{kind}.json", options["dataset"], model=options["model"], device="cpu")
    assert verdict, verdict.problems
    # Only a classifier that has learned something shows that it was rebuilt rightly.
    assert verdict.certificate.train_error < 0.9 * verdict.certificate.dataset.majority_error or kind == "controls"


def test_what_is_too_large_for_a_fixture_is_pinned_by_its_outputs():
    """The network of a prior split, and a hub model's preprocessing."""
    data = pacbound.Certificate.read(FIXTURES / "scattering-colour.json").dataset
    x = probe(data)
    with torch.no_grad():
        assert for_prior_split("cnn", data, 0).eval()(x)[0].tolist() == pytest.approx([-6.53538, -5.05667], rel=1e-4)
    prepared = hub._Preprocess(14, 0.875, [0.5, 0.4, 0.3], [0.2] * 3, "bicubic")(x)
    assert prepared[0, :, 3, 11].tolist() == pytest.approx([-0.742827, 2.72325, 3.0384], rel=1e-4)


if __name__ == "__main__":
    import tempfile

    for kind, options in KINDS.items():
        if not (FIXTURES / f"{kind}.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                pacbound.compute(out=FIXTURES / f"{kind}.json", **BRIEF | with_data(options, Path(scratch)))
