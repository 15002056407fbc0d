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
from pacbound.format.data.task import Examples
from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.message import Grid, Header, Quantized, decode, encode
from pacbound.format.priors.bottleneck import checked_size, open_prior
from pacbound.format.support.errors import InputError
from pacbound.priors import bottleneck
from pacbound.settings import Settings
from pacbound.training.runtime.checkpoints import Checkpoints
from pacbound.verifier import certify

CPU = torch.device("cpu")
OPTIONS = {"dataset": "digits", "prior_fraction": 0.5, "prior_epochs": 2, "device": "cpu"}
SETTINGS = Settings.of(model="mlp", bottleneck="12,2", **OPTIONS)


@pytest.fixture(scope="module")
def experiment():
    return preparation.open_experiment(preparation.open_task(SETTINGS), SETTINGS, Checkpoints())


def with_weights(experiment, changes):
    prior = open_prior("mlp", experiment.task.info, experiment.prior.weights | changes, experiment.prior.info.options)
    return replace(experiment, prior=prior)


def certified(experiment, message):
    return certify(message, experiment.task, experiment.prior, 0.05, experiment.features)


def test_the_certificate_verifies_from_its_files_and_lemma_one_is_looser(experiment, tmp_path):
    certificate = pipeline.compute(experiment, SETTINGS)
    Certified.of(certificate, experiment.prior).save(tmp_path / "c.json")
    assert pacbound.verify(tmp_path / "c.json", device="cpu")
    assert (certificate.setting, certificate.model) == ("data-dependent", "mlp")
    assert certificate.prior.options == {"bottleneck": [12, 2]}
    assert certificate.bound < 0.2 < lemma_one(certificate) == 1
    large = certificate.model_copy(update={"n": 10**6})
    gap = math.sqrt((2 * 10 * 144 * math.log(2) + 2 * math.log(20)) / 10**6)
    assert lemma_one(large) == pytest.approx(certificate.train_error + gap)
    assert lemma_one(large.model_copy(update={"prior": None})) is None
    assert lemma_one(large.model_copy(update={"dim": 9, "model_options": {}})) is None


def test_a_table_that_agrees_with_the_prior_costs_only_a_header(experiment):
    predicted = experiment.features.predict(
        Certified.of(pipeline.compute(experiment, SETTINGS), experiment.prior).classifier, experiment.task.train.x
    ).classes
    task = replace(experiment.task, train=Examples(experiment.task.train.x, predicted))
    message = bottleneck.table_message(replace(experiment, task=task), SETTINGS)
    header = decode(message, len(task.facts)).header
    assert (header.model, header.projector, header.dim) == ("declared", "identity", 144)
    assert len(message) <= 32


def test_the_message_repairs_a_wrong_table(experiment, tmp_path):
    wrong = with_weights(experiment, {"table.labels": (experiment.prior.weights["table.labels"] + 3) % 10})
    certificate = pipeline.compute(wrong, SETTINGS)
    assert (certificate.projector, certificate.dim) == ("identity", 144)
    assert certificate.train_error < 0.2
    Certified.of(certificate, wrong.prior).save(tmp_path / "c.json")
    assert pacbound.verify(tmp_path / "c.json", device="cpu").errors <= certificate.train_errors
    loaded = pacbound.load(tmp_path / "c.json")
    loaded.export(tmp_path / "c.pt2")
    x = torch.tensor(experiment.task.train.x[:20]) / 255
    assert torch.equal(torch.export.load(tmp_path / "c.pt2").module()(x), loaded.classifier(x))


def test_the_message_pays_for_the_priors_index(experiment):
    later = replace(experiment, prior=replace(experiment.prior, prior_index=5))
    assert decode(bottleneck.table_message(later, SETTINGS), len(experiment.task.facts)).header.prior_index == 5


def test_the_prior_never_sees_a_certified_example(experiment):
    train = experiment.task.train
    blind = replace(experiment.task, train=Examples(np.zeros_like(train.x), np.zeros_like(train.y)), test=None)
    assert bottleneck.train_prior(blind, SETTINGS, CPU, Checkpoints()).info == experiment.prior.info


def test_equal_codes_make_every_example_an_error(experiment):
    tied = with_weights(experiment, {"table.bottleneck.codebook": torch.ones(12, 8)})
    assert pipeline.compute(tied, SETTINGS).train_error == 1


def test_a_message_that_is_no_table_is_refused(experiment):
    header = Header("declared", "dense", 5, options=experiment.prior.options, facts=experiment.task.facts)
    with pytest.raises(MessageError, match="144 cells"):
        certified(experiment, encode(header, Quantized(Grid(0), np.zeros(5, np.int64))))


def test_a_users_model_keeps_its_hard_choices_out_of_the_stem(tmp_path):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), DiscreteBottleneck(32, 8, 16), nn.Linear(32, 10))
    result = pacbound.compute(model, bottleneck=(16, 1), out=tmp_path / "c.json", **OPTIONS)
    assert result.classifier.stem is None and result.prior.model_sha256 and result.train_error < 0.5
    assert pacbound.verify(tmp_path / "c.json", model=model, device="cpu")


def test_too_many_cells_are_refused_before_training(experiment, monkeypatch):
    monkeypatch.setattr(bottleneck, "train_weights", lambda *_, **__: pytest.fail("Training began."))
    with pytest.raises(InputError, match=r"16\^5 cells.*the limit is 65,536"):
        bottleneck.train_prior(experiment.task, SETTINGS.but(bottleneck="16,5"), CPU, Checkpoints())
    assert checked_size([16, 4]) == (16, 4)


@pytest.mark.parametrize(
    "size", [None, "12,2", [12], [12.0, 2], [12, True], [1, 2], [12, 0], [-3, 2], [2, 10**18], [60000, 1], [144, 1]]
)
def test_damaged_options_are_refused(experiment, size):
    with pytest.raises(InputError):
        open_prior("mlp", experiment.task.info, experiment.prior.weights, {"bottleneck": size})


def test_the_preset_is_valid():
    settings = Settings.of(**with_config("mnist-bottleneck", {}))
    preparation.check_settings(settings)
    assert settings.dataset == "mnist" and checked_size(settings.bottleneck)


@pytest.mark.slow
def test_the_preset_reaches_its_target():
    assert pacbound.compute(config="mnist-bottleneck").bound <= 0.015
