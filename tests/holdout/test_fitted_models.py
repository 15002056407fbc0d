"""`certify` from data alone, of an unfitted estimator, and by way of unlabelled examples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import pacbound
from pacbound import InputError
from pacbound.priors.ensemble import mixing, trees

STORED = Path(__file__).parents[1] / "format1/stored"


def ring(n, seed=0):
    """No line parts these classes."""
    x = np.random.default_rng(seed).normal(size=(n, 3)).astype("float32")
    return x, (x[:, 0] ** 2 + x[:, 1] ** 2 > 2.4).astype(int)


def test_a_table_alone_gives_a_model_that_verifies_and_predicts(pacbound_cli, tmp_path):
    x, y = ring(700)
    pd.DataFrame(x, columns=list("abc")).assign(y=np.array(["in", "out"])[y]).to_csv("t.csv", index=False)
    assert pacbound_cli("certify", "--dataset", "t.csv", "--label", "y", "--out", "r.json")[0] == 0
    claim = pacbound.Certificate.read("r.json")
    assert (claim.model, claim.delta_share) == ("ensemble", 0.99) and claim.bound < 0.08
    assert claim.bound == pytest.approx(pacbound.bound(claim.train_errors, claim.n, delta=0.99 * 0.05))
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv", ".json", ".safetensors"]
    assert pacbound_cli("verify", "r.json", "--dataset", "t.csv")[0] == 0
    code, out, _ = pacbound_cli("predict", "r.json", "t.csv", "--scores")
    assert code == 0 and out.splitlines()[0] == "example,prediction,score in,score out"


def test_no_certified_row_has_a_say_in_the_model_or_the_split():
    x, y = ring(400)
    first = pacbound.certify(None, (x, y))
    rows = pacbound.format.seeds.Stream(0, "split").permutation(400)[-first.n :]
    x[rows], y[rows] = ring(first.n, seed=1)
    second = pacbound.certify(None, (x, y))
    assert (second.n, second.prior) == (first.n, first.prior) and second.dataset.sha256 != first.dataset.sha256


def test_compression_on_all_rows_is_kept_when_it_is_tighter(monkeypatch):
    monkeypatch.setattr(mixing, "learners_for", lambda *_, **__: {"forest": trees.forest})
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 2)).astype("float32")
    certified = pacbound.certify(None, (x, (x[:, 0] > 0) * 1), prior_fraction=0.99)
    assert certified.dim and certified.delta_share == 0.01 and pacbound.verify(certified, (x, (x[:, 0] > 0) * 1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name, kind", [("boosting", HistGradientBoostingClassifier), ("forest", ExtraTreesClassifier)])
def test_stored_trees_give_what_scikit_learn_gives(name, kind, classes, monkeypatch):
    fitted, fit = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda *given: fitted.append(fit(*given)) or fitted[-1])
    x, y = ring(300)
    y, new = y + (classes - 2) * (x[:, 2] > 1), np.concatenate([x, ring(200, seed=1)[0]])
    logits = torch.from_numpy(mixing.logits_of(name, getattr(trees, name)(x, y, classes, True), new))
    np.testing.assert_allclose(
        logits.softmax(dim=1), fitted[-1].predict_proba(new), atol=0.025 if name == "forest" else 1e-5
    )


def test_class_weights_buy_recall():
    x, y = ring(900)
    y = y ^ (np.random.default_rng(1).random(900) < 0.1)
    plain, weighted = (pacbound.certify(None, (x, y), positive=1, class_weight=w).claims[0] for w in (None, "1=8"))
    assert weighted.errors < plain.errors
    with pytest.raises(InputError, match="names '7'"):
        pacbound.certify(None, (x, y), class_weight={"7": 2})


def test_a_backbone_and_a_split_work_together(bars, tmp_path):
    backbone, options = f"hf:{STORED}/models/vit", {"pretrained_on": "noise"}
    certified = pacbound.certify(None, bars(300), backbone=backbone, out=tmp_path / "r.json", **options)
    assert (certified.model, certified.prior.kind) == (backbone, "fitted") and certified.bound < 0.15
    assert pacbound.verify(tmp_path / "r.json", bars(300), model=backbone)
    assert pacbound.compute(backbone, bars(300), prior_fraction=0.5, **options).n == 150


def test_an_unfitted_estimator_is_fitted_on_a_split_and_stored_without_pickle(tmp_path):
    estimator = RandomForestClassifier(20, random_state=0)
    certified = pacbound.certify(estimator, ring(500), out=tmp_path / "r.json")
    (stored,) = tmp_path.glob("*.skops")
    assert certified.n == 200 and certified.bound < 0.15 and not hasattr(estimator, "classes_")
    assert pacbound.verify(tmp_path / "r.json", ring(500), model=stored)
    coin_flips = ring(500)[0], np.random.default_rng(0).integers(2, size=500)
    assert pacbound.certify([KNeighborsClassifier(1), LogisticRegression()], coin_flips, delta=0.001).bound > 0.5


def test_a_model_that_saw_every_label_is_bounded_through_a_surrogate(tmp_path):
    data, unlabelled = ring(900), ring(1500, seed=1)[0]
    model = KNeighborsClassifier(1).fit(*data)
    certified = pacbound.certify(model, data, unlabelled=unlabelled, out=tmp_path / "r.json")
    other, given = certified.disagreement, {"model": model, "unlabelled": unlabelled}
    parts = (
        pacbound.bound(certified.train_errors, certified.n, delta=0.025 * 0.99),
        pacbound.bound(other.errors, 1500, delta=0.025),
    )
    assert certified.bound == pytest.approx(sum(parts)) and "KNeighborsClassifier errs" in str(certified)
    assert 1 - model.score(*ring(20_000, seed=2)) < certified.bound < 0.15
    assert pacbound.verify(tmp_path / "r.json", data, **given)
    assert not pacbound.verify(tmp_path / "r.json", data, **given | {"unlabelled": unlabelled[1:]})
    assert not pacbound.verify(tmp_path / "r.json", data, **given | {"model": LogisticRegression().fit(*data)})
    answers = pacbound.load(tmp_path / "r.json", model=model).predict(unlabelled).classes
    assert answers.astype(int).tolist() == model.predict(unlabelled).tolist()
    with pytest.raises(InputError, match="also among the labelled"):
        pacbound.certify(model.predict, data, unlabelled=np.concatenate([unlabelled, data[0][:200]]))
