"""A folder has one prior, or each message pays for the index of its own."""

import json
import shutil

import pytest
import torch
from torch import nn

import pacbound
from pacbound.format.certificate import Certificate, PriorInfo
from pacbound.format.support.errors import InputError
from pacbound.sweeps.ledger import Ledger

MODEL = "from torch import nn\ndef build(): return nn.Sequential(nn.Linear(8, 4), nn.{}(), nn.Linear(4, 2))\n"


def paid(found, out):
    """The index in each message."""
    certificates = [Certificate.read(out / point.certificate) for point in found.done]
    return [c.message.decoded().opening.prior_index for c in certificates]


def test_built_in_models_and_seeds_are_one_prior(small_sweep, out):
    assert paid(small_sweep(model=["linear", "mlp"], seed=[0, 1]), out) == [0, 0, 0, 0]


def test_each_model_of_a_users_is_a_prior_and_an_edit_makes_another(small_sweep, blobs, out, tmp_path):
    file = tmp_path / "net.py"
    file.write_text(MODEL.format("ReLU"))
    model = f"{file}:build"
    assert paid(small_sweep(model=[model, "linear"], seed=[0, 1]), out) == [0, 0, 1, 1]
    file.write_text(MODEL.format("Tanh"))
    found = small_sweep(model=["linear", model])
    assert paid(found, out) == [0, 0, 1, 1, 2] == [point.prior for point in found.done]
    assert pacbound.verify(out / found.done[-1].certificate, blobs, model=model)
    file.write_text(MODEL.format("ReLU") + "# As it was.\n")
    assert paid(small_sweep(model=model, dim=6), out) == [0, 0, 1, 1, 2, 0]


def test_each_weights_file_is_a_prior(small_sweep, blobs, out, tmp_path):
    for seed in (0, 1):
        torch.manual_seed(seed)
        torch.save(nn.Linear(8, 2).state_dict(), tmp_path / "w.pt")
        found = small_sweep(
            model=nn.Linear(8, 2), prior_weights=tmp_path / "w.pt", pretrained_on="noise", tune="all,none"
        )
    assert paid(found, out) == [0, 0, 1, 1]
    assert pacbound.verify(
        out / found.done[-1].certificate, blobs, model=nn.Linear(8, 2), prior_weights=tmp_path / "w.pt"
    )


def test_each_fraction_seed_and_bottleneck_is_a_prior(small_sweep, blobs, out):
    options = {"model": "mlp", "prior_epochs": 1}
    assert paid(small_sweep(**options, prior_fraction=0.5, seed=[0, 1], dim=[4, 6]), out) == [0, 0, 1, 1]
    assert paid(small_sweep(**options, prior_fraction=[0.3, 0.5]), out) == [0, 0, 1, 1, 2]
    found = small_sweep(**options, prior_fraction=0.5, bottleneck="4,1", levels=None)
    assert paid(found, out) == [0, 0, 1, 1, 2, 3]
    assert found.best.bound == min(point.bound for point in found.points)
    assert pacbound.verify(out / found.done[-1].certificate, blobs)
    shutil.rmtree(out / "points")
    assert pacbound.verify(out / "best.json", blobs)


def test_an_index_never_stands_for_two_priors(tmp_path):
    ledger = Ledger(tmp_path)
    first, second = (PriorInfo(weights_sha256=digit * 64) for digit in "01")
    assert [ledger.reserve({"seed": seed}) for seed in (0, 1, 0)] == [0, 1, 0]
    assert ledger.index({"seed": 1}, first, "") == 1
    # The same recipe, trained again with another outcome.
    assert [ledger.index({"seed": 1}, prior, "") for prior in (second, first, second)] == [2, 1, 2]
    assert ledger.index({"seed": 0}, second, "") == 0


@pytest.mark.parametrize("content", [None, "[", json.dumps([1])])
def test_a_folder_that_has_lost_its_priors_is_refused(small_sweep, out, content):
    small_sweep()
    (out / "priors.json").write_text(content) if content else (out / "priors.json").unlink()
    with pytest.raises(InputError, match=r"priors\.json"):
        small_sweep(model=nn.Linear(8, 2))
