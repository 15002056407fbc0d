"""Theorems 1 to 4, their constants, and the sensitivity to noise."""

import math
import subprocess
import sys

import pytest
import torch
from torch import nn

import pacbound
from pacbound import preparation
from pacbound.analysis import discrete
from pacbound.analysis.discrete_diagnostics import diagnose
from pacbound.analysis.records import BottleneckDiagnostics
from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.models.network import Classifier
from pacbound.format.support.errors import InputError
from pacbound.reporting.analysis_tables import bottleneck_table
from pacbound.settings import Settings

GIVEN = {
    "alpha": 2,
    "radius": 3,
    "lipschitz": 5,
    "parameters": 7,
    "parameter_radius": 6,
    "codebook_radius": 8,
    "parameter_lipschitz": 4,
    "rho": 2,
}


@pytest.fixture(scope="module")
def task():
    return preparation.open_task(Settings.of(dataset="digits", prior_fraction=0.5))


def test_the_four_formulas():
    c, ln = discrete.Constants.of(GIVEN), math.log
    assert discrete.theorem_one(3, 2, 100, 0.1, c) == pytest.approx(2 * math.sqrt((2 * ln(3) + ln(20)) / 200))
    assert discrete.theorem_two(4, 100, 0.1, c) == pytest.approx(2 * math.sqrt((4 * ln(80) + ln(20)) / 200) + 1.5)
    # r = 4^(-1/2) / 10 = 0.05, and the codebook adds 3 x 2 numbers to the 7 parameters.
    three = 2 * math.sqrt((4 * 9 * ln(2) + 2 * ln((2 * 10 * 13**0.5 / 0.05) ** 13 / 0.1)) / 100) + 0.2
    four = 2 * math.sqrt((4 * 8**4 * ln(2) + 2 * ln((2 * 6 * 7**0.5 / 0.05) ** 7 / 0.1)) / 100) + 0.2 + 15
    assert discrete.theorem_three(4, 3, 2, 2, 100, 0.1, c) == pytest.approx(three)
    assert discrete.theorem_four(4, 2, 100, 0.1, c) == pytest.approx(four)


def test_the_formulas_need_no_torch():
    code = "import sys, pacbound.analysis.discrete; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_diagnostics_of_a_table(task):
    certified = pacbound.compute("mlp", "digits", prior_fraction=0.5, prior_epochs=1, bottleneck="12,2", device="cpu")
    found = diagnose(certified.classifier, task, 0.05, {"lipschitz": 9})
    quiet, *_, loud = found.sensitivity
    assert quiet.codes_changed == 0 < loud.codes_changed
    assert quiet.error_discretized == pytest.approx(certified.train_error, abs=0.01)
    assert quiet.error_discretized < loud.error_discretized and quiet.error_continuous < loud.error_continuous
    assert found.gaps[0] < found.gaps[1] and found.gaps[2] < found.gaps[3]
    # The mlp, and the map from its 10 logits to 16 features.
    assert found.constants.parameters == 65 * 128 + 129 * 128 + 129 * 10 + 11 * 16
    rows = dict(bottleneck_table(found).rows)
    assert rows["Constant lipschitz"] == "9 (given)" and "estimated" in rows["Constant radius"]
    assert sum("not a certificate" in text for text in rows.values()) == 4
    assert found == diagnose(certified.classifier, task, 0.05, {"lipschitz": 9})
    assert not any(p.requires_grad for p in certified.classifier.parameters())


@pytest.mark.parametrize(("name", "vectors"), [("rim", 8 * 3), ("transformer", 8)])
def test_diagnostics_of_a_bottleneck_that_is_called_many_times(task, name, vectors, built_in):
    found = diagnose(Classifier(None, built_in(name, (1, 8, 8), 10)), task, 0.05, {})
    assert found.vectors_per_example == vectors and "assume one" in dict(bottleneck_table(found).rows)["Bottleneck"]
    assert found.constants.lipschitz > 0 and found.constants.parameter_lipschitz > 0


def test_estimates_for_a_bottleneck_on_the_pixels(task):
    torch.manual_seed(0)
    head = nn.Linear(256, 10)
    wide = nn.Sequential(nn.Upsample(scale_factor=2), nn.Flatten(), DiscreteBottleneck(256, 2, 4), head)
    found = diagnose(wide, task, 0.05, {})
    assert found.constants.parameters == found.constants.parameter_lipschitz == 0
    # The gradient of a probability in the logits is shorter than 1/2.
    assert 0 < found.constants.lipschitz <= torch.linalg.matrix_norm(head.weight, 2) / 2
    assert found.gaps[3] is None and BottleneckDiagnostics.model_validate_json(found.model_dump_json()) == found


@pytest.mark.parametrize(
    ("constants", "message"),
    [({"beta": 1}, "has no 'beta'"), ({"alpha": -1}, "alpha"), ({"rho": 1.5}, "rho"), ({"radius": math.nan}, "radius")],
)
def test_bad_constants_are_refused(constants, message):
    with pytest.raises(InputError, match=message):
        discrete.Constants.of(GIVEN | constants)


def test_a_classifier_without_a_bottleneck_is_refused(task):
    with pytest.raises(InputError, match="no discrete bottleneck"):
        diagnose(nn.Linear(2, 2), task, 0.05, {})
