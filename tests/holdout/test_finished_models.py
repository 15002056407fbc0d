"""`certify` of a model that is already trained, or of a column of its answers."""

import json
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import onnx.parser
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from PIL import Image
from scipy.stats import beta
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from torch import nn

import pacbound
from pacbound import InputError


def rows(n, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, 4)) * [1, 10, 1, 1]
    return x, (x[:, 0] + x[:, 1] / 10 + 0.5 * random.normal(size=n) > 0).astype(int)


def table(n, seed):
    x, y = rows(n, seed)
    frame = pd.DataFrame(x, columns=list("abcd"))
    return frame.assign(region=np.where(x[:, 2] > 0, "North", "south"), label=np.array(["no", "yes"])[y])


TRAIN, FRESH = rows(400, 0), rows(300, 1)
LINEAR = LogisticRegression().fit(*TRAIN)


def exact(errors, n, delta=0.05):
    return pytest.approx(beta.ppf(1 - delta, errors + 1, n - errors), abs=1e-8)


def as_module():
    module = nn.Linear(4, 1)
    module.load_state_dict({"weight": torch.tensor(LINEAR.coef_), "bias": torch.tensor(LINEAR.intercept_)})
    return nn.Sequential(nn.Dropout(), module)


def as_onnx():
    """As scikit-learn's converter writes it: a label, and a list of dictionaries of probabilities."""
    weights, bias = np.concatenate([-LINEAR.coef_[0], LINEAR.coef_[0]]).tolist(), LINEAR.intercept_[0]
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["ai.onnx.ml": 1]>
        linear (float[N, 4] x) => (int64[N] label, seq(map(int64, float[])) chances) {{
            label, scores = ai.onnx.ml.LinearClassifier <classlabels_ints = [0, 1], coefficients = {weights},
                intercepts = [{-bias}, {bias}], post_transform = "LOGISTIC"> (x)
            chances = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (scores)
        }}""").SerializeToString()


def saved(suffix, write):
    def make(folder):
        write(folder / f"m{suffix}")
        return folder / f"m{suffix}"

    return make


def test_seven_errors_in_171(pacbound_cli, tmp_path):
    random = np.random.default_rng(0)
    y = random.choice(["cat", "dog"], 171)
    y_hat = np.where(random.permutation(171) < 7, np.where(y == "cat", "dog", "cat"), y)
    pd.DataFrame({"y": y, "y_hat": y_hat}).to_csv(tmp_path / "results.csv", index=False)
    given = ["certify", "--dataset", "results.csv", "--label", "y", "--prediction", "y_hat", "--out", "r.json"]
    code, _, err = pacbound_cli(*given)
    assert code == 2 and "--trained-on" in err and "--fresh" in err
    code, out, _ = pacbound_cli(*given, "--fresh")
    assert code == 0 and "7.56%" in out and "as its author states" in out and "Hold-out error" in out
    assert "Train error" not in out and "taken on trust" in out
    assert pacbound.Certificate.read(tmp_path / "r.json").bound == pacbound.bound(7, 171) == exact(7, 171)
    assert round(pacbound.bound(7, 171), 4) == 0.0755
    assert pacbound_cli("verify", "r.json", "--dataset", "results.csv")[0] == pacbound_cli("report", "r.json")[0] == 0
    assert "Train error" not in (tmp_path / "r.html").read_text()
    pd.DataFrame({"y": y, "y_hat": y}).to_csv(tmp_path / "results.csv", index=False)
    assert pacbound_cli("verify", "r.json", "--dataset", "results.csv")[0] == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda _: LINEAR,
        lambda _: LINEAR.predict,
        lambda _: LINEAR.predict_proba,
        lambda _: lambda x: LINEAR.predict(x) == 1,
        lambda _: as_module(),
        saved(".joblib", lambda path: joblib.dump(LINEAR, path)),
        saved(".skops", lambda path: skops.io.dump(LINEAR, path)),
        saved(".onnx", lambda path: path.write_bytes(as_onnx())),
    ],
    ids=["estimator", "labels", "scores", "truth", "torch", "joblib", "skops", "onnx"],
)
def test_one_model_in_any_form_gets_the_exact_bound(make, tmp_path):
    model, wrong = make(tmp_path), LINEAR.predict(FRESH[0]) != FRESH[1]
    certified = pacbound.certify(model, FRESH, fresh=True, out=tmp_path / "r.json")
    assert (certified.train_errors, certified.kl_nats, certified.bound) == (wrong.sum(), 0, exact(wrong.sum(), 300))
    assert pacbound.verify(tmp_path / "r.json", FRESH, model=model).errors == wrong.sum()
    prediction = pacbound.load(tmp_path / "r.json", model=model).predict(TRAIN[0])
    assert prediction.classes.astype(int).tolist() == LINEAR.predict(TRAIN[0]).tolist()


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=5),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
        make_pipeline(StandardScaler(), SVC()),
    ],
    ids=["xgboost", "lightgbm", "pipeline"],
)
def test_other_libraries_with_missing_values_and_their_training_data(model):
    x = FRESH[0].copy()
    x[::9, 3] = 0 if hasattr(model, "steps") else np.nan
    errors = (model.fit(*TRAIN).predict(x) != FRESH[1]).sum()
    certified = pacbound.certify(model, (x, FRESH[1]), trained_on=TRAIN)
    assert certified.train_errors == errors and "trained-on" in certified.assumption_codes
    for booster in filter(None, [getattr(model, "booster_", None), getattr(model, "_Booster", None)]):
        assert pacbound.certify(booster, (x, FRESH[1]), fresh=True).train_errors == errors


def test_a_pipeline_gets_a_files_columns_as_pandas_would_give_them(tmp_path):
    train, fresh = table(400, 0), table(300, 1)
    columns = make_column_transformer((StandardScaler(), list("abcd")), (OneHotEncoder(), ["region"]))
    model = make_pipeline(columns, LogisticRegression()).fit(train.drop(columns="label"), train.label)
    fresh.assign(id=range(300)).to_csv(tmp_path / "fresh.csv", sep=";", decimal=",", index=False)
    certified = pacbound.certify(model, tmp_path / "fresh.csv", trained_on=train.assign(id=range(400)))
    assert certified.train_errors == (model.predict(fresh) != fresh.label).sum() and certified.classifier is model
    assert pacbound.verify(certified, tmp_path / "fresh.csv", model=model)
    scores = certified.predict(train.assign(id=0)).scores
    np.testing.assert_allclose(scores, model.predict_proba(train), atol=1e-6)


def test_texts_and_photographs_reach_a_model_as_they_are(tmp_path):
    def texts(n, seed):
        random = np.random.default_rng(seed)
        y = random.integers(2, size=n)
        return [" ".join(f"w{word}x" for word in random.integers(40, size=9) + 25 * label) for label in y], y

    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*texts(200, 0))
    assert pacbound.certify(model, texts(200, 1), trained_on=texts(200, 0)).bound < 0.1
    for row, shade in enumerate(np.random.default_rng(0).integers(256, size=40)):
        (folder := tmp_path / ["dark", "light"][int(shade > 127)]).mkdir(exist_ok=True)
        Image.new("L", (100 + row, 90), int(shade)).save(folder / f"{row}.png")

    def look(images):
        return [int(image.getpixel((99, 89)) > 127) for image in images]

    assert pacbound.certify(look, tmp_path, fresh=True, independent=True).bound == exact(0, 40)


def test_a_hub_classifier_runs_in_its_own_pipeline(tmp_path):
    stored = Path(__file__).parents[1] / "format1/stored"
    model, data = f"hf:{stored}/models/bert", stored / "data/reviews.csv"
    old = pacbound.Certificate.read(stored / "hub-text-deployed.json")
    certified = pacbound.certify(model, data, label=old.dataset.options.get("label"), fresh=True, independent=True)
    assert abs(certified.train_error - old.train_error) < 0.05 and pacbound.verify(certified, data, model=model)


@pytest.mark.parametrize("vouch", [{"fresh": True}, {"trained_on": rows(600, 5)}, {"trained_on": rows(600, 6)}])
def test_a_forest_is_not_certified_on_the_coin_flips_that_it_memorised(vouch):
    data = rows(600, 5)[0], np.random.default_rng(0).integers(2, size=600)
    with pytest.raises(InputError):
        pacbound.certify(RandomForestClassifier(20, random_state=0).fit(*data), data, **vouch)


@pytest.mark.parametrize("form", ["arrays", "inputs alone", "file", "answers"])
def test_rows_of_the_training_data_are_found_whatever_the_model(form, tmp_path):
    whole = table(500, 0).assign(id=range(500))
    whole[:400].sample(frac=1, random_state=0).to_csv(tmp_path / "train.csv", index=False)
    mixed = whole[300:]
    arguments = {
        "arrays": (LINEAR.predict, (TRAIN[0][:100].astype("f"), TRAIN[1][:100]), {"trained_on": TRAIN}),
        "inputs alone": (LINEAR.predict, TRAIN, {"trained_on": TRAIN[0]}),
        "file": (lambda x: np.where(x.a > 0, "yes", "no"), mixed, {"trained_on": tmp_path / "train.csv"}),
        "answers": (
            None,
            mixed[["id", "label"]].assign(p="no"),
            {"prediction": "p", "trained_on": tmp_path / "train.csv"},
        ),
    }[form]
    with pytest.raises(InputError, match="also in the training data"):
        pacbound.certify(*arguments[:2], **arguments[2])


def test_several_candidates_share_delta():
    certified = pacbound.certify([lambda x: x[:, 2] > 0, LINEAR, lambda x: x[:, 0] > 0], FRESH, fresh=True)
    assert certified.classifier is LINEAR and certified.bound == exact(certified.train_errors, 300, 0.05 / 3)
    greedy = certified.model_copy(update={"delta_share": 1.0})
    assert any("prior's index" in problem for problem in pacbound.verify(greedy, no_data=True).problems)


def test_dependent_rows_stop_a_finished_model_too():
    random = np.random.default_rng(0)
    origin = random.permutation(np.repeat(np.arange(30), 20))
    x, y = rows(30, 3)
    patients = x[origin] + 0.01 * random.normal(size=(600, 4)), y[origin]
    with pytest.raises(InputError, match="do not look independent"):
        pacbound.certify(LINEAR, patients, fresh=True)
    assert pacbound.certify(LINEAR, (*patients, origin), fresh=True).n == 30
    answers = pd.DataFrame({"patient": origin, "label": patients[1], "p": LINEAR.predict(patients[0])})
    with pytest.raises(InputError, match="column 'patient'"):
        pacbound.certify(None, answers, prediction="p", fresh=True)


def test_verify_wants_the_same_model_and_opens_none_by_itself(tmp_path):
    joblib.dump(LINEAR, tmp_path / "m.joblib")
    pacbound.certify(tmp_path / "m.joblib", FRESH, fresh=True, out=tmp_path / "r.json")
    with pytest.raises(InputError, match="name the model yourself"):
        pacbound.verify(tmp_path / "r.json", FRESH)
    assert not pacbound.verify(tmp_path / "r.json", FRESH, model=LogisticRegression().fit(*FRESH))
    report = json.loads((tmp_path / "r.json").read_text())
    del report["assumption_codes"]["fresh"], report["assumptions"][-1]
    (tmp_path / "r.json").write_text(json.dumps(report))
    assert not pacbound.verify(tmp_path / "r.json", FRESH, model=LINEAR)


@pytest.mark.parametrize(
    "model, cause",
    [
        (lambda x: x[:, 0] > x[:, 0].mean() + 3 / len(x), "another answer"),
        (lambda x: x[:, 0], "fractions"),
        (lambda x: [0], "one answer for each"),
        (lambda x: np.where(x[:, 0] > 0, "up", "down"), "No answer of"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        ("forest", "There is no model"),
    ],
)
def test_what_is_no_classifier_is_named(model, cause):
    with pytest.raises(InputError, match=cause):
        pacbound.certify(model, FRESH, fresh=True)


def test_compute_gives_a_deployed_network_the_same_bound():
    data = FRESH[0].astype("f"), FRESH[1]
    deployed = pacbound.compute(as_module(), data, pretrained_on="other rows of a survey", tune="none")
    assert deployed.bound == pacbound.certify(as_module(), data, fresh=True).bound


def test_the_bare_bound():
    computed = pacbound.compute("linear", FRESH, effort="quick")
    assert pacbound.bound(computed.train_errors, computed.n, bits=computed.message.bits) == computed.bound
    assert pacbound.bound(0, 100, delta=0.01) == pytest.approx(1 - 0.01**0.01) and pacbound.bound(5, 5) == 1
    for bad in ((6, 5), (0.07, 100), (-1, 5), (0, 0), (1, 5, -1), (1, 5, 0, 1)):
        with pytest.raises(InputError):
            pacbound.bound(*bad)
