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
from pacbound.certifying import certify
from pacbound.config import with_config
from pacbound.conflicts import check_settings
from pacbound.format import evaluation
from pacbound.format.data.task import Examples
from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.messages import decode
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.codebooks import Grid, Quantized
from pacbound.format.messages.in_subspace import Header
from pacbound.format.priors.bottleneck import Bottleneck, checked_size
from pacbound.format.support.errors import InputError
from pacbound.priors import bottleneck
from pacbound.priors.options import PriorOptions
from pacbound.settings import Settings
from pacbound.training.encoding import encode
from pacbound.training.relabelling import table_message
from pacbound.training.runtime.checkpoints import Checkpoints

CPU = torch.device("cpu")
OPTIONS = {"dataset": "digits", "prior_fraction": 0.5, "prior_epochs": 2, "device": "cpu"}
SETTINGS = Settings.of(model="mlp", bottleneck="12,2", **OPTIONS)


@pytest.fixture(scope="module")
def experiment():
    return preparation.open_experiment(preparation.open_task(SETTINGS), SETTINGS, Checkpoints())


def with_weights(experiment, changes):
    prior = Bottleneck(experiment.task.info, "mlp", experiment.prior.weights | changes, (12, 2))
    return replace(experiment, prior=prior)


def test_the_certificate_verifies_from_its_files_and_lemma_one_is_looser(experiment, tmp_path):
    certificate = pipeline.compute(experiment, SETTINGS.plan())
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
    predicted = evaluation.predict(experiment.prior.unchanged(), experiment.task.train.x, CPU).classes
    task = replace(experiment.task, train=Examples(experiment.task.train.x, predicted))
    message = table_message(replace(experiment, task=task))
    header = decode(message, len(task.facts)).header
    assert (header.model, header.projector, header.dim) == ("declared", "identity", 144)
    assert len(message) <= 32


def test_the_message_repairs_a_wrong_table(experiment, tmp_path):
    wrong = with_weights(experiment, {"table.labels": (experiment.prior.weights["table.labels"] + 3) % 10})
    certificate = pipeline.compute(wrong, SETTINGS.plan())
    assert (certificate.projector, certificate.dim) == ("identity", 144)
    assert certificate.train_error < 0.2
    Certified.of(certificate, wrong.prior).save(tmp_path / "c.json")
    assert pacbound.verify(tmp_path / "c.json", device="cpu").errors <= certificate.train_errors
    loaded = pacbound.load(tmp_path / "c.json")
    loaded.export(tmp_path / "c.pt2")
    x = torch.tensor(experiment.task.train.x[:20]) / 255
    assert torch.equal(torch.export.load(tmp_path / "c.pt2").module()(x), loaded.classifier(x))


def test_the_message_pays_for_the_priors_index(experiment):
    later = replace(experiment, prior_index=5)
    assert decode(table_message(later), len(experiment.task.facts)).opening.prior_index == 5


def test_the_prior_never_sees_a_certified_example(experiment):
    train = experiment.task.train
    blind = replace(experiment.task, train=Examples(np.zeros_like(train.x), np.zeros_like(train.y)), test=None)
    assert (
        bottleneck.train_prior(blind, SETTINGS.only(PriorOptions), CPU, Checkpoints()).identity()
        == experiment.prior.identity()
    )


def test_equal_codes_make_every_example_an_error(experiment):
    tied = with_weights(experiment, {"table.bottleneck.codebook": torch.ones(12, 8)})
    assert pipeline.compute(tied, SETTINGS.plan()).train_error == 1


def test_a_message_that_is_no_table_is_refused(experiment):
    header = Header("declared", "dense", 5, options={"tune": 0, "kept": 0, "resolution": 0})
    with pytest.raises(MessageError, match="144 cells"):
        certify(encode(experiment.opening, header, Quantized(Grid(0), np.zeros(5, np.int64))), experiment)


def test_a_users_model_keeps_its_hard_choices_out_of_the_stem(tmp_path):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), DiscreteBottleneck(32, 8, 16), nn.Linear(32, 10))
    result = pacbound.compute(model, bottleneck=(16, 1), out=tmp_path / "c.json", **OPTIONS)
    assert result.classifier.stem is None and result.prior.model_sha256 and result.train_error < 0.5
    assert pacbound.verify(tmp_path / "c.json", model=model, device="cpu")


def test_too_many_cells_are_refused_before_training(experiment, monkeypatch):
    monkeypatch.setattr(bottleneck, "train_weights", lambda *_, **__: pytest.fail("Training began."))
    with pytest.raises(InputError, match=r"16\^5 cells.*the limit is 65,536"):
        bottleneck.train_prior(experiment.task, SETTINGS.but(bottleneck="16,5").only(PriorOptions), CPU, Checkpoints())
    assert checked_size([16, 4]) == (16, 4)


@pytest.mark.parametrize(
    "size", [None, "12,2", [12], [12.0, 2], [12, True], [1, 2], [12, 0], [-3, 2], [2, 10**18], [60000, 1], [144, 1]]
)
def test_damaged_options_are_refused(experiment, size):
    with pytest.raises(InputError):
        Bottleneck(experiment.task.info, "mlp", experiment.prior.weights, size)


def test_the_preset_is_valid():
    settings = Settings.of(**with_config("mnist-bottleneck", {}))
    check_settings(settings)
    assert settings.dataset == "mnist" and checked_size(settings.bottleneck)


@pytest.mark.slow
def test_the_preset_reaches_its_target():
    assert pacbound.compute(config="mnist-bottleneck").bound <= 0.015
