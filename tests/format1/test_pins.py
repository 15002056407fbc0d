"""What commit 9d58937 stored, which every later release must open. Never regenerate any of it."""

import hashlib
import json
import math
import shutil

import numpy as np
import pytest
import torch
from pinned_cases import CASES, REAL_DATA, REAL_MODELS, STORED, logits, made
from pinned_inputs import numbered
from scipy.special import gammaln, logsumexp

import pacbound
from pacbound.format import arithmetic, bounds

ALL = [*CASES, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL_MODELS)]
SWEEP = {"model": "linear", "dim": [3, 6], "levels": [3], "prior_fraction": [None, 0.5], "effort": "quick"}


@pytest.fixture(autouse=True)
def _among_the_stored_files(monkeypatch):
    monkeypatch.chdir(STORED)


@pytest.mark.parametrize("name", ALL)
def test_a_certificate_verifies(name, tmp_path):
    data, model = (CASES | REAL_MODELS)[name]
    verdict = pacbound.verify(f"{name}.json", made(data, tmp_path), model=model)
    assert verdict, verdict.problems
    # Only a classifier that has learned something shows that it was rebuilt rightly.
    assert verdict.certificate.train_error < 0.9 * verdict.certificate.dataset.majority_error or name == "controls"


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_DATA)
def test_a_certificate_on_real_data_verifies(name):
    assert pacbound.verify(f"{name}.json")


@pytest.mark.parametrize("name", [*ALL, *REAL_DATA])
def test_a_classifier_gives_its_logits(name, tmp_path):
    data, model = (REAL_DATA[name], None) if name in REAL_DATA else (CASES | REAL_MODELS)[name]
    pinned = torch.tensor(json.loads((STORED / "logits" / f"{name}.json").read_text()))
    found = logits(name, made(data, tmp_path), model)
    torch.testing.assert_close(found, pinned, rtol=0, atol=1e-4 * float(pinned.abs().max()))


def test_a_sweep_folder_opens_resumes_and_grows(tmp_path):
    folder = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    before = {path: path.read_bytes() for path in folder.glob("points/*")}
    priors = json.loads((folder / "priors.json").read_text())
    stored = json.loads((folder / "sweep.json").read_text())

    assert json.loads(pacbound.sweep(dataset=numbered(), out=folder, **SWEEP).to_json()) == stored
    wider = pacbound.sweep(dataset=numbered(), out=folder, **SWEEP | {"levels": [3, 5], "prior_fraction": None})
    assert (len(wider.done), len(wider.failed)) == (3 + 2, 1)
    assert {path: path.read_bytes() for path in before} == before
    # The failed point trains its prior again. Another machine rounds differently, and then that is a further prior.
    assert json.loads((folder / "priors.json").read_text())[: len(priors)] == priors
    for path in (folder / "best.json", *folder.glob("points/*.json")):
        assert pacbound.verify(path, numbered())
    assert "With 95% confidence" in pacbound.report(folder).read_text()


def test_nothing_stored_has_changed_or_goes_untested():
    assert {path.stem for path in STORED.glob("*.json")} == {*CASES, *REAL_DATA, *REAL_MODELS}
    for line in (STORED.parent / "stored.sha256").read_text().splitlines():
        digest, name = line.split("  ")
        assert hashlib.sha256((STORED / name).read_bytes()).hexdigest() == digest, name


def released_binomial(errors, n, c):
    """As release 0.1.0 worked it out, with SciPy's rounding."""
    k = np.arange(max(0, errors - 10 * math.isqrt(n) - 10), errors + 1)
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return bounds._largest(lambda p: logsumexp(ways + k * math.log(p) + (n - k) * math.log1p(-p)) >= -c, errors / n)


def test_a_figure_may_have_the_rounding_of_the_release_and_no_more():
    stored = pacbound.Certificate.read("mnist.json")
    for errors in range(500, 540):
        claim = stored.model_copy(update={"train_errors": errors})
        due, released = arithmetic.consequences(claim), released_binomial(errors, claim.n, arithmetic.complexity(claim))
        for figure, holds in ((released, True), (released - 1e-10, False)):
            others = {"other_bounds": due["other_bounds"] | {"binomial": figure}}
            assert (not arithmetic.problems(claim.model_copy(update=due | others))) == holds


@pytest.mark.parametrize("n, errors", [(50_000_000, 25_000_000), (50_000_000, 1_000_003), (20_000_001, 77), (999, 0)])
def test_the_slack_covers_that_rounding_up_to_the_largest_data(n, errors):
    assert abs(bounds.binomial(errors, n, 0.7) - released_binomial(errors, n, 0.7)) < bounds.SLACK
