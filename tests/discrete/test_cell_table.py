"""--bottleneck: the prior, the table's message, and their way through compute and verify."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import pacbound
from pacbound import pipeline, preparation
from pacbound.analysis.discrete import lemma_one
from pacbound.certified import Certified
from pacbound.config import with_config
from pacbound.core.bits import MessageError
from pacbound.core.message import Grid, Quantized, Spec, decode, encode
from pacbound.data.task import Examples
from pacbound.errors import InputError
from pacbound.models.bottleneck import DiscreteBottleneck
from pacbound.models.cells import checked_size, open_prior
from pacbound.settings import Settings
from pacbound.training import cells
from pacbound.training.checkpoints import Checkpoints
from pacbound.verifier import certify

CPU = torch.device("cpu")
OPTIONS = {"dataset": "digits", "prior_fraction": 0.5, "prior_epochs": 2, "device": "cpu"}
SETTINGS = Settings.of(model="mlp", bottleneck="12,2", **OPTIONS)


@pytest.fixture(scope="module")
def bench():
    return preparation.open_workbench(preparation.open_task(SETTINGS), SETTINGS, Checkpoints())


def with_weights(bench, changes):
    prior = open_prior("mlp", bench.task.info, bench.prior.weights | changes, bench.prior.info.options)
    return replace(bench, prior=prior)


def certified(bench, message):
    return certify(message, bench.task, bench.prior, 0.05, bench.features)


def test_the_certificate_verifies_from_its_files_and_lemma_one_is_looser(bench, tmp_path):
    certificate = pipeline.compute(bench, SETTINGS)
    Certified.of(certificate, bench.prior).save(tmp_path / "c.json")
    assert pacbound.verify(tmp_path / "c.json", device="cpu")
    assert (certificate.setting, certificate.model) == ("data-dependent", "mlp")
    assert certificate.prior.options == {"bottleneck": [12, 2]}
    assert certificate.bound < 0.2 < lemma_one(certificate) == 1
    large = certificate.model_copy(update={"n": 10**6})
    gap = math.sqrt((2 * 10 * 144 * math.log(2) + 2 * math.log(20)) / 10**6)
    assert lemma_one(large) == pytest.approx(certificate.train_error + gap)
    assert lemma_one(large.model_copy(update={"prior": None})) is None
    assert lemma_one(large.model_copy(update={"dim": 9, "model_options": {}})) is None


def test_a_table_that_agrees_with_the_prior_costs_only_a_header(bench):
    predicted = bench.features.predict(
        Certified.of(pipeline.compute(bench, SETTINGS), bench.prior).classifier, bench.task.train.x
    ).classes
    task = replace(bench.task, train=Examples(bench.task.train.x, predicted))
    message = cells.table_message(replace(bench, task=task), SETTINGS)
    spec = decode(message, len(task.charged)).spec
    assert (spec.model, spec.projector, spec.dim) == ("declared", "identity", 144)
    assert len(message) <= 32


def test_the_message_repairs_a_wrong_table(bench, tmp_path):
    wrong = with_weights(bench, {"table.labels": (bench.prior.weights["table.labels"] + 3) % 10})
    certificate = pipeline.compute(wrong, SETTINGS)
    assert (certificate.projector, certificate.dim) == ("identity", 144)
    assert certificate.train_error < 0.2
    Certified.of(certificate, wrong.prior).save(tmp_path / "c.json")
    assert pacbound.verify(tmp_path / "c.json", device="cpu").errors <= certificate.train_errors
    loaded = pacbound.load(tmp_path / "c.json")
    loaded.export(tmp_path / "c.pt2")
    x = torch.tensor(bench.task.train.x[:20]) / 255
    assert torch.equal(torch.export.load(tmp_path / "c.pt2").module()(x), loaded.classifier(x))


def test_the_message_pays_for_the_priors_index(bench):
    later = replace(bench, prior=replace(bench.prior, alternative=5))
    assert decode(cells.table_message(later, SETTINGS), len(bench.task.charged)).spec.alternative == 5


def test_the_prior_never_sees_a_certified_example(bench):
    train = bench.task.train
    blind = replace(bench.task, train=Examples(np.zeros_like(train.x), np.zeros_like(train.y)), test=None)
    assert cells.train_prior(blind, SETTINGS, CPU, Checkpoints()).info == bench.prior.info


def test_equal_codes_make_every_example_an_error(bench):
    tied = with_weights(bench, {"table.bottleneck.codebook": torch.ones(12, 8)})
    assert pipeline.compute(tied, SETTINGS).train_error == 1


def test_a_message_that_is_no_table_is_refused(bench):
    spec = Spec("declared", "dense", 5, options=bench.prior.options, charged=bench.task.charged)
    with pytest.raises(MessageError, match="144 cells"):
        certified(bench, encode(spec, Quantized(Grid(0), np.zeros(5, np.int64))))


def test_a_users_model_keeps_its_hard_choices_out_of_the_stem(tmp_path):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), DiscreteBottleneck(32, 8, 16), nn.Linear(32, 10))
    result = pacbound.compute(model, bottleneck=(16, 1), out=tmp_path / "c.json", **OPTIONS)
    assert result.classifier.stem is None and result.prior.model_sha256 and result.train_error < 0.5
    assert pacbound.verify(tmp_path / "c.json", model=model, device="cpu")


def test_too_many_cells_are_refused_before_training(bench, monkeypatch):
    monkeypatch.setattr(cells, "train_weights", lambda *_, **__: pytest.fail("Training began."))
    with pytest.raises(InputError, match=r"16\^5 cells.*the limit is 65,536"):
        cells.train_prior(bench.task, SETTINGS.but(bottleneck="16,5"), CPU, Checkpoints())
    assert checked_size([16, 4]) == (16, 4)


@pytest.mark.parametrize(
    "size", [None, "12,2", [12], [12.0, 2], [12, True], [1, 2], [12, 0], [-3, 2], [2, 10**18], [60000, 1], [144, 1]]
)
def test_damaged_options_are_refused(bench, size):
    with pytest.raises(InputError):
        open_prior("mlp", bench.task.info, bench.prior.weights, {"bottleneck": size})


def test_the_preset_is_valid():
    settings = Settings.of(**with_config("mnist-bottleneck", {}))
    preparation.check_settings(settings)
    assert settings.dataset == "mnist" and checked_size(settings.bottleneck)


@pytest.mark.slow
def test_the_preset_reaches_its_target():
    assert pacbound.compute(config="mnist-bottleneck").bound <= 0.015
