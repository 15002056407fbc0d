"""Recall, precision and the other rates, requirements, and thresholds."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import beta

import pacbound
from pacbound import InputError


def scored(n, seed=0):
    random = np.random.default_rng(seed)
    fraud = random.random(n) < 0.25
    score = expit(random.normal(size=n) + 2.5 * fraud - 2)
    names = np.array(["usual", "fraud"])
    columns = {"label": names[fraud * 1], "answer": names[(score > 0.5) * 1], "score": score}
    return pd.DataFrame(columns | {"region": random.choice(["north", "south", "east"], n)})


def certify(frame, **options):
    return pacbound.certify(None, frame, **{"prediction": "answer", "fresh": True} | options)


@pytest.fixture(scope="module")
def everything():
    return certify(scored(1000), positive="fraud", each_class=True, by="region")


def test_each_rate_is_counted_and_all_share_one_delta(everything):
    frame, claims = scored(1000), everything.claims
    fraud, said = frame.label == "fraud", frame.answer == "fraud"
    expected = [(fraud, ~said), (~fraud, said), (said, ~fraud), (fraud, ~said), (~fraud, said)]
    expected += [(frame.region == region, fraud != said) for region in ("east", "north", "south")]
    assert [(claim.examples, claim.errors) for claim in claims] == [(a.sum(), (a & b).sum()) for a, b in expected]
    stated = [
        *((claim.bound, claim.errors, claim.examples) for claim in claims),
        (everything.bound, everything.train_errors, 1000),
    ]
    assert sum(beta.sf(bound, k + 1, n - k) for bound, k, n in stated) == pytest.approx(0.05)
    assert pacbound.verify(everything, frame) and "Error where region is &#x27;east" in everything._repr_html_()


@pytest.mark.parametrize("change", [{"bound": 0.01}, {"errors": 0}, {"examples": 999}, {"share": 0.9}])
def test_a_forged_claim_is_caught(everything, change):
    claims = everything.claims[0].model_copy(update=change), *everything.claims[1:]
    assert not pacbound.verify(everything.model_copy(update={"claims": claims}), scored(1000))


def test_a_requirement_gates_a_release_and_says_what_sample_would_do(pacbound_cli):
    scored(400).to_csv("r.csv", index=False)
    given = ["certify", "--dataset", "r.csv", "--prediction", "answer", "--fresh", "--positive", "fraud", "--require"]
    assert pacbound_cli(*given, "recall>=0.5, error<=20%")[0] == 0
    code, out, _ = pacbound_cli(*given, "recall>=0.95")
    assert code == 1 and "no sample would do" in out
    code, out, _ = pacbound_cli(*given, "recall>=0.62", "--out", "unmet.json")
    size = int(re.search(r"fresh sample of about ([\d,]+)", out)[1].replace(",", ""))
    assert code == 1 and 400 < size < 20_000 and "more rows" not in out
    assert "Not certified: recall at least 62.00%" in pacbound_cli("verify", "unmet.json", "--dataset", "r.csv")[1]


def test_a_threshold_is_picked_to_meet_the_requirement_and_is_used_from_then_on(tmp_path):
    frame = scored(2000)
    certified = certify(
        frame, prediction=None, score="score", positive="fraud", require="recall>=0.9", out=tmp_path / "r.json"
    )
    assert not certified.unmet and certified.claims[0].bound == pytest.approx(0.1)
    threshold = float(re.search(r"probability of ([\d.]+\d)", certified._repr_html_())[1])
    assert 0.9 < (frame.score[frame.label == "fraud"] > threshold).mean() < 0.935
    new = scored(50, seed=1)
    assert ((pacbound.load(tmp_path / "r.json").predict(new).classes == "fraud") == (new.score > threshold)).all()
    assert pacbound.verify(tmp_path / "r.json", frame)
    # The choice of a threshold is free only for the limit that was asked for.
    claims = certified.claims[0].model_copy(update={"bound": 0.099}), *certified.claims[1:]
    assert not pacbound.verify(certified.model_copy(update={"claims": claims}), no_data=True)


def test_a_finished_models_threshold_moves_only_when_asked():
    frame = scored(1500)
    data = frame[["score"]].to_numpy(), (frame.label == "fraud").to_numpy() * 1
    options = {"fresh": True, "positive": 1, "require": ["recall>=0.9", "precision>=0.4"]}

    def model(x):
        return np.hstack([1 - x, x])

    assert pacbound.certify(model, data, **options).unmet
    assert not pacbound.certify(model, data, pick_threshold=True, **options).unmet
    with pytest.raises(InputError, match="needs scores"):
        pacbound.certify(lambda x: x[:, 0] > 0.5, data, pick_threshold=True, **options)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"require": "recall>=0.9"}, "needs a class"),
        ({"require": "recall<=0.9", "positive": "fraud"}, "as in recall>=0.9"),
        ({"positive": "theft"}, "not a class"),
        ({"by": "town"}, "no column 'town'"),
        ({"by": "score"}, "at most 500"),
        ({"prediction": "label"}, "both name"),
        ({"score": "region", "positive": "fraud"}, "as probabilities"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        certify(scored(600), **options)
