"""Regression and probabilities, through each command."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import brier_score_loss

import pacbound
from pacbound import InputError

QUICK = {"effort": "quick", "epochs": 15}


def houses(n, seed=0):
    generator = np.random.default_rng(seed)
    rooms, age = generator.normal(size=(2, n))
    coast = generator.choice(["near", "far"], n)
    price = 3e5 + 5e4 * rooms - 2e4 * age + 4e4 * (coast == "near") + 8e3 * generator.standard_t(3, n)
    return pd.DataFrame({"rooms": rooms, "age": age, "coast": coast, "price": price.round(2)})


@pytest.fixture(scope="module")
def certified():
    return pacbound.compute("linear", houses(1500), label="price", cap=1e5, **QUICK)


def test_the_bound_is_in_the_targets_units_and_holds_on_new_rows(certified):
    new = houses(5000, seed=1)
    risk = (certified.predict(new).values - new.price).abs().clip(upper=1e5).mean()
    assert 5e3 < risk < certified.bound < certified.dataset.majority_error / 2
    assert "counting no error as more than 100,000" in str(certified)
    assert pacbound.verify(certified, houses(1500))


def test_a_changed_target_is_other_data(certified):
    changed = houses(1500)
    changed.loc[7, "price"] += 0.25
    assert "fingerprint" in pacbound.verify(certified, changed).problems[0]


@pytest.mark.parametrize("edit", ["bound", "mean", "everything", "cap", "limit", "loss", "no figures"])
def test_an_edited_certificate_fails(certified, edit, tmp_path):
    report = json.loads(certified.to_json())
    if edit in ("bound", "everything"):
        report["bound"] -= 10
    if edit in ("mean", "everything"):
        report["mean_loss"]["cautious_mean"] -= 100
    if edit == "cap":
        report["dataset"]["options"]["cap"] = 1e6
    if edit == "limit":
        report["mean_loss"]["limit"] = 1e6
    if edit == "loss":
        report["loss"] = "brier"
    if edit == "no figures":
        del report["mean_loss"]
    (path := tmp_path / "edited.json").write_text(json.dumps(report))
    assert not pacbound.verify(path, houses(1500))
    assert bool(pacbound.verify(path, no_data=True)) == (edit in ("mean", "everything"))


def test_the_claim_leaves_room_for_another_machines_rounding(certified):
    rows = houses(1500).iloc[
        pacbound.datasets.load_task(pacbound.settings.Settings.of(dataset=houses(1500), label="price", cap=1e5)).rows
    ]
    plain = (certified.predict(rows).values - rows.price).abs().clip(upper=1e5).mean()
    assert certified.train_error - plain == pytest.approx(certified.mean_loss.allowance, rel=0.05)


def test_exports_give_the_targets_units(certified, tmp_path):
    new = houses(9, seed=1)
    certified.export(tmp_path / "model.onnx", houses(1500))
    feed = {name: new[name].to_numpy() for name in ("rooms", "age", "coast")}
    [found] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], feed)
    assert found == pytest.approx(certified.predict(new).values, rel=1e-5)


def test_the_commands(pacbound_cli, tmp_path):
    houses(800).to_csv("houses.csv", index=False)
    data = "--dataset", "houses.csv", "--label", "price"
    assert "--loss mae --cap" in pacbound_cli("compute", *data)[2]
    assert "Give --cap" in pacbound_cli("compute", *data, "--loss", "mae")[2]
    grid = "--model", "linear", "--dim", "2,4", "--epochs", 10, "--effort", "quick"
    status, out, err = pacbound_cli("sweep", *data, "--loss", "mae", "--cap", 1e5, *grid, "--out", "grid")
    assert status == 0 and "%" not in out.replace("95%", "") and "best constant" in out, err
    assert "is off by at most" in (tmp_path / "grid" / "report.html").read_text()
    assert pacbound_cli("verify", "grid/best.json", "--dataset", "houses.csv")[0] == 0
    assert 1e5 < float(pacbound_cli("predict", "grid/best.json", "houses.csv")[1].splitlines()[1].split(",")[1]) < 6e5
    assert "--loss mae" in pacbound_cli("analyze", "grid/best.json", "--dataset", "houses.csv")[2]


@pytest.mark.parametrize("form", ["thousands", "semicolons"])
def test_targets_as_spreadsheets_write_them(form, tmp_path):
    table = houses(300).assign(price=lambda each: each.price.round(-3) + 0.5 * (each.age > 2))
    table.to_csv(tmp_path / "plain.csv", index=False)
    if form == "thousands":
        table.assign(price=[f"${each:,.1f}".removesuffix(".0") for each in table.price]).to_csv(
            tmp_path / "saved.csv", index=False
        )
    else:
        table.to_csv(tmp_path / "saved.csv", index=False, sep=";", decimal=",")
    plain, saved = (
        pacbound.compute("linear", tmp_path / name, label="price", cap=1e5, effort="quick", epochs=0).dataset
        for name in ("plain.csv", "saved.csv")
    )
    assert (plain.sha256, plain.target) == (saved.sha256, saved.target)


def test_a_target_that_is_no_number_is_named():
    table = houses(100).astype({"price": str})
    table.loc[41, "price"] = "ask"
    with pytest.raises(InputError, match="'price' at row 42"):
        pacbound.compute("linear", table, label="price", cap=1e5)


def test_a_tolerance_is_a_rate():
    certified, new = pacbound.compute("linear", houses(1500), label="price", tolerance=3e4, **QUICK), houses(3000, 1)
    assert ((certified.predict(new).values - new.price).abs() > 3e4).mean() < certified.bound < 0.2
    assert "is off by more than 30,000 on at most" in str(certified) and pacbound.verify(certified, houses(1500))


@pytest.mark.parametrize("route", ["data", "estimator", "finished", "column"])
def test_certify(route, tmp_path):
    table, earlier = houses(900).drop(columns="coast"), houses(500, 2)
    fitted = LinearRegression().fit(earlier[["rooms", "age"]], earlier.price)
    model, options = {
        "data": (None, {}),
        "estimator": (LinearRegression(), {}),
        "finished": (fitted, {"fresh": True}),
        "column": (None, {"prediction": "guess", "fresh": True}),
    }[route]
    table = table.assign(guess=fitted.predict(table[["rooms", "age"]])) if route == "column" else table
    certified = pacbound.certify(model, table, label="price", cap=1e5, out=tmp_path / "c.json", **options)
    assert 1.9e4 < certified.bound < 0.7 * certified.dataset.majority_error
    again = tmp_path / certified.model.removeprefix("file:") if route == "estimator" else model
    assert pacbound.verify(tmp_path / "c.json", table, model=again and (str(again) if route == "estimator" else again))
    if route == "finished":
        losses = (fitted.predict(table[["rooms", "age"]]) - table.price).abs().clip(upper=1e5)
        assert certified.train_error == pytest.approx(losses.mean() + 10, abs=0.1)


def test_a_users_network_has_one_output():
    x = np.random.default_rng(0).normal(size=(600, 3)).astype("float32")
    data, build = (x, 7 + x @ [1.0, 2, 0]), lambda num_classes: torch.nn.Linear(3, num_classes)
    assert pacbound.compute(build, data, cap=5, dim=4, **QUICK).bound < 1.2
    with pytest.raises(InputError, match="a number needs one"):
        pacbound.compute(torch.nn.Linear(3, 2), data, cap=5)


def test_the_estimator():
    table = houses(900)
    x, y = table.drop(columns="price"), table.price
    estimator = clone(pacbound.CertifiedRegressor("linear", cap=1e5, effort="quick", options={"epochs": 15})).fit(x, y)
    assert estimator.score(x, y) > 0.8 and (estimator.predict(x) - y).abs().mean() < estimator.bound_ < 3e4
    with pytest.raises(InputError, match="Give cap or tolerance"):
        pacbound.CertifiedRegressor().fit(x, y)


def test_test_data_can_refute_a_mean():
    shifted = houses(200, 1).assign(price=lambda each: each.price + 9e4)
    with pytest.raises(InputError, match="refutes"):
        pacbound.compute("linear", houses(900), label="price", cap=1e5, test_dataset=shifted, **QUICK)


def test_near_copies_stop_a_regression():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(40, 8)).repeat(30, axis=0) + generator.normal(0, 1e-3, (1200, 8))
    with pytest.raises(InputError, match="do not look independent"):
        pacbound.compute("linear", (x, x[:, 0] + np.sin(9 * x[:, 1])), cap=3, **QUICK)


def coin_flips(n, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(n, 3))
    return x, (generator.random(n) < 1 / (1 + np.exp(-3 * x[:, 0]))).astype(int)


@pytest.mark.parametrize("loss", ["brier", "log"])
def test_probabilities_from_compute(loss):
    certified, (x, y) = pacbound.compute("linear", coin_flips(2000), loss=loss, **QUICK), coin_flips(5000, 1)
    right = certified.predict(x).scores[np.arange(len(y)), y]
    risk = np.mean(2 * (1 - right) ** 2 if loss == "brier" else -np.log(0.99 * right + 0.005))
    assert risk < certified.bound < 0.85 * certified.dataset.majority_error
    assert pacbound.verify(certified, coin_flips(2000))


def test_a_finished_models_brier_score():
    model, (x, y) = LogisticRegression().fit(*coin_flips(500, 3)), coin_flips(800)
    certified = pacbound.certify(model, (x, y), fresh=True, loss="brier", classes="0,1")
    assert certified.train_error == pytest.approx(2 * brier_score_loss(y, model.predict_proba(x)[:, 1]), abs=3e-4)
    assert pacbound.verify(certified, (x, y), model=model)
    with pytest.raises(InputError, match="--classes"):
        pacbound.certify(model, (x, y), fresh=True, loss="brier")
    with pytest.raises(InputError, match="needs scores"):
        pacbound.certify(lambda x: (x[:, 0] > 0).astype(int), (x, y), fresh=True, loss="log", classes="0,1")


def test_scores_that_are_not_quite_probabilities_are_refused():
    with pytest.raises(InputError, match=r"add up to 0\.99"):
        pacbound.certify(
            lambda x: np.tile([0.97, 0.02], (len(x), 1)), coin_flips(200), fresh=True, loss="brier", classes="0,1"
        )
    with pytest.raises(InputError, match="use `certify`"):
        pacbound.compute(torch.nn.Linear(3, 2), coin_flips(200), pretrained_on="others", tune="none", loss="log")


def test_a_finished_network_with_two_outputs_is_no_regressor():
    x = coin_flips(200)[0]
    with pytest.raises(InputError, match="one number for each"):
        pacbound.certify(torch.nn.Linear(3, 2), (x, x[:, 0]), fresh=True, cap=3)


def test_a_whole_answer_just_at_the_tolerance_is_within_it():
    stars = np.random.default_rng(0).integers(1, 6, 400)
    table = pd.DataFrame({"stars": stars, "guess": stars + 1})
    assert pacbound.certify(None, table, label="stars", prediction="guess", tolerance=1, fresh=True).train_errors == 0


def test_rounded_probabilities_are_refused_in_a_few_rows_too():
    def rounded(x):
        return np.tile([0.97, 0.02], (len(x), 1))

    with pytest.raises(InputError, match=r"add up to 0\.99"):
        pacbound.certify(rounded, coin_flips(15), fresh=True, loss="brier", classes="0,1")
