"""The Rademacher figures, and analyze from a certificate to its page."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch import nn

import pacbound
from pacbound.analysis import rademacher
from pacbound.analysis.api import analyze
from pacbound.analysis.records import NOTICE, Analysis
from pacbound.format.support.errors import InputError
from pacbound.reporting import analysis_page, shell
from pacbound.reporting.percentages import percent_up

FAST = {"effort": "quick", "rate_weight": 0, "epochs": 2, "quantizer": "kmeans", "quant_epochs": 0, "device": "cpu"}


def page(analysis):
    return shell.render(*analysis_page.page(analysis), kind="analysis")


@pytest.fixture(scope="module")
def mlp():
    return pacbound.compute("mlp", "digits", dim=200, **FAST | {"epochs": 10, "batch_size": 16})


def test_the_counting_bounds_hold_for_a_class_whose_complexity_is_known():
    signs = np.array(list(itertools.product((-1, 1), repeat=10)))
    for bits in (2, 5, 9):
        losses = np.random.default_rng(bits).integers(2, size=(2 ** (bits + 1) - 1, 10))
        exact = (signs @ losses.T).max(axis=1).mean() / 10
        assert exact <= rademacher.covering(bits, 10) <= rademacher.massart(bits, 10)
    assert rademacher.massart(999, 60_000) == pytest.approx(math.sqrt(2 * math.log(2**1000) / 60_000))
    # Every vector of losses is then in the class, whose complexity is 1/2.
    assert 0.5 <= rademacher.covering(10**6, 1000) < 0.65


def test_theorem_6_8():
    found = rademacher.complexity(999, 60_000, error=0.03, delta=0.05, estimate=0.01)
    assert found.theorem["estimate"] == pytest.approx(0.03 + 0.02 + 3 * math.sqrt(math.log(40) / 60_000))
    assert found.theorem["massart"] - found.theorem["estimate"] == pytest.approx(2 * (0.152003 - 0.01), abs=1e-5)


def test_a_larger_subspace_fits_random_signs_better(mlp):
    small = pacbound.compute("mlp", "digits", dim=4, **FAST)
    low, high = (analyze(c, examples=150, sign_draws=2, device="cpu").rademacher for c in (small, mlp))
    assert low.sample.figures["estimate"] + 0.1 < high.sample.figures["estimate"] <= 0.5
    assert (high.sample.m, high.whole.m, high.whole.error) == (150, mlp.n, mlp.train_error)


def test_the_command_writes_diagnostics_beside_the_bound(mlp, pacbound_cli, tmp_path):
    mlp.save(tmp_path / "report.json")
    code, out, _ = pacbound_cli(
        "analyze", "report.json", "--examples", 100, "--sign-draws", 1, "--out", "analysis.json"
    )
    analysis = Analysis.read(tmp_path / "analysis.json")
    assert code == 0
    assert analysis.certified.bound == mlp.bound
    assert analysis.sensitivity.trained.error < analysis.sensitivity.initial.error - 0.2
    html = page(analysis.model_copy(update={"model": "<script>"}))
    for text in (out, html):
        assert NOTICE in text
        assert percent_up(mlp.bound) in text
    assert (html.count("<svg"), html.count(">initial<"), "<script>" in html) == (6, 6, False)

    for arguments, complaint in [
        (("--out", "report.json"), "is an input of this command"),
        (("--zeta", 1), "--zeta cannot be '1'"),
        (("--model", "cnn"), "takes no model"),
    ]:
        code, _, error = pacbound_cli("analyze", "report.json", *arguments)
        assert (code, complaint in error) == (2, True), error
    with pytest.raises(InputError, match="is not a pacbound analysis"):
        Analysis.read(tmp_path / "report.json")


def test_it_repeats_and_leaves_the_callers_random_numbers(mlp):
    state = torch.get_rng_state()
    first, second = (analyze(mlp, examples=20, sign_draws=1, device="cpu") for _ in range(2))
    assert first == second
    assert torch.equal(state, torch.get_rng_state())


def test_other_data_is_refused(mlp, bars):
    with pytest.raises(InputError, match="not the certified dataset"):
        analyze(mlp, bars())


@pytest.mark.parametrize(("model", "depth"), [("lenet5", 4), ("cnn", None), ("linear", 1), ("scattering", 1)])
def test_built_in_models_are_followed(model, depth, bars):
    certified = pacbound.compute(model, bars(100), dim=20, **FAST)
    analysis = analyze(certified, bars(100), examples=8, probes=2, sign_draws=0, device="cpu")
    weighted = [m for m in certified.classifier.body.modules() if list(m.parameters(recurse=False))]
    assert len(analysis.sensitivity.trained.layers) == (depth or len(weighted))
    assert analysis.sensitivity.trained.layers[0].layer_cushion.worst > 0
    assert Analysis.model_validate_json(analysis.to_json()) == analysis
    if model == "linear":
        # A head starts at zero, where its cushion is 0/0.
        assert analysis.sensitivity.initial.layers[0].layer_cushion.worst is None
        assert "Layer cushion" in page(analysis)


def test_weights_without_a_certificate(bars):
    model = nn.Sequential(nn.Flatten(), nn.Linear(144, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3))
    analysis = analyze(model=model, dataset=bars(40), gamma=0.5, device="cpu")
    assert (analysis.certified, analysis.rademacher, analysis.sensitivity.trained.gamma) == (None, None, 0.5)
    assert model.training
    with pytest.raises(InputError, match=r"the layer '1' \(LayerNorm\)"):
        analyze(model=nn.Sequential(nn.Flatten(), nn.LayerNorm(144), nn.Linear(144, 3)), dataset=bars(40))
