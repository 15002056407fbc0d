"""A finished model is read as it is deployed, and its training data is known however it was saved."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from torch import nn

import pacbound
from pacbound import InputError
from pacbound.format.finished.wrappers import HubClassifier

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(900, 3))
TWO, THREE = (X[:, 0] > 0).astype(int), X.argmax(axis=1)
OLD, NEW = slice(500), slice(500, None)
FRAME = pd.DataFrame(X, columns=["a a", "b", "c"]).assign(y=TWO)


def errors(model, y, x=X, **options):
    return pacbound.certify(model, (x[NEW], y[NEW]), fresh=True, **options).train_errors


@pytest.mark.parametrize(
    ("columns", "saving"),
    [(["id", "b"], {}), (["b"], {"index": False, "float_format": "%.2f"}), (["id"], {"float_format": "%.1f"})],
)
def test_training_rows_are_known_in_a_file_of_predictions(columns, saving, tmp_path):
    frame = FRAME.assign(id=np.arange(1000, 1900), b=FRAME.b * 100)
    frame[OLD].to_csv(tmp_path / "train.csv")

    def certify(rows):
        results = frame[rows].sample(frac=1, random_state=0).reset_index(drop=True).astype({"id": float})
        results[[*columns, "y"]].assign(answer=results.y).to_csv(tmp_path / "results.csv", **saving)
        given = {"label": "y", "prediction": "answer", "trained_on": tmp_path / "train.csv"}
        return pacbound.certify(None, tmp_path / "results.csv", **given)

    with pytest.raises(InputError, match=r"500 of the 500 rows .* also in the training data"):
        certify(OLD)
    assert certify(NEW).n == 400


def test_a_group_in_the_training_data_is_refused():
    model = LogisticRegression().fit(FRAME[OLD].drop(columns="y"), TWO[OLD])

    def certify(patients):
        frame = FRAME.assign(patient=patients)
        return pacbound.certify(model, frame[NEW], label="y", group="patient", trained_on=frame[OLD])

    with pytest.raises(InputError, match=r"200 groups .* also in the training data"):
        certify(np.arange(900) % 200)
    assert certify(np.arange(900) // 4).n == 100
    with pytest.raises(InputError, match="must have groups too"):
        pacbound.certify(lambda x: x[:, 0] > 0, (X[NEW], TWO[NEW], np.arange(400)), trained_on=X[OLD])
    with pytest.raises(InputError, match="groups cannot be used"):
        pacbound.certify(model, FRAME[OLD], label="y", group="c", unlabelled=FRAME[NEW])


class Squashed(nn.Module):
    def __init__(self, squash):
        super().__init__()
        self.squash = squash

    def forward(self, x):
        return self.squash(x[:, :1]).squeeze(1)


def test_a_single_output_may_be_a_probability():
    assert errors(Squashed(torch.sigmoid), TWO) == errors(Squashed(nn.Sigmoid()), TWO) == 0
    assert errors(Squashed(nn.Linear(1, 1).requires_grad_(False).apply(_identity)), TWO, (X * 1e6).astype(int)) == 0
    with pytest.raises(InputError, match="always between 0 and 1"):
        errors(Squashed(lambda x: (x.tanh() + 1) / 2), TWO)


def _identity(layer):
    layer.weight.fill_(1), layer.bias.zero_()


def test_outputs_follow_the_listed_classes_even_if_those_are_numbers():
    assert errors(nn.Identity(), THREE + 1, classes=[1, 2, 3]) == 0
    assert errors(nn.Identity(), THREE, classes=[2, 1, 0]) == (THREE[NEW] != 1).sum()
    boosted = xgboost.XGBClassifier(n_estimators=9).fit(X[OLD], THREE[OLD])
    assert errors(boosted, THREE + 1, classes=[1, 2, 3]) == errors(boosted, THREE) < 40
    with pytest.raises(InputError, match="Name a class for each output"):
        errors(nn.Identity(), THREE + 1)
    with pytest.raises(InputError, match="No answer of"):
        errors(boosted, np.array(["x", "y", "z"])[THREE])


@pytest.mark.parametrize(
    ("fitted", "labels", "classes"),
    [
        (2 * TWO - 1, 2 * TWO - 1, ["1", "-1"]),
        (THREE - 1, THREE - 1, ["-1", "0", "1"]),
        (TWO, TWO == 1, ["true", "false"]),
        (TWO, TWO == 1, None),
        (np.array(["No", "Yes"])[TWO], np.array(["no", "yes"])[TWO], None),
    ],
)
def test_answers_that_are_the_classes_own_names_are_read_as_those(fitted, labels, classes):
    model = LogisticRegression().fit(X[OLD], fitted[OLD])
    assert errors(model, labels, classes=classes) == (model.predict(X[NEW]) != fitted[NEW]).sum()


@pytest.mark.parametrize(("objective", "y"), [("multi:softmax", THREE), ("binary:logitraw", TWO)])
def test_a_booster_is_read_by_its_objective(objective, y):
    def trained(**options):
        return xgboost.train(options, xgboost.DMatrix(X[OLD], y[OLD]), 3)

    booster = trained(objective=objective, **{"num_class": 3} if y is THREE else {})
    answers = booster.inplace_predict(X[NEW])
    assert errors(booster, y) == ((answers if y is THREE else answers > 0) != y[NEW]).sum()
    with pytest.raises(InputError, match="objective is reg:squarederror"):
        errors(trained(), y)


def test_lightgbm_gets_its_columns_by_name_and_its_categories_from_a_file(tmp_path):
    frame = FRAME.assign(kind=pd.Categorical(np.where(X[:, 1] > 0, "p", "q")))
    model = lightgbm.LGBMClassifier(n_estimators=9, verbose=-1).fit(frame[OLD].drop(columns="y"), TWO[OLD])
    frame[NEW].iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    assert pacbound.certify(model, tmp_path / "new.csv", label="y", fresh=True).train_errors < 5


def test_a_column_that_only_divides_the_data_is_not_given_to_the_model():
    frame = FRAME.assign(region=np.where(X[:, 1] > 0, "north", "south"))[NEW]
    model = LogisticRegression().fit(X[OLD], TWO[OLD])
    certified = pacbound.certify(model, frame, label="y", by="region", fresh=True)
    assert pacbound.verify(certified, frame, model=model).errors == errors(model, TWO)
    reader = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["bad", "good"], [0, 1])
    texts = frame.assign(text=[f"{['bad', 'good'][y]} w{at}x" for at, y in enumerate(frame.y)])[["text", "region", "y"]]
    assert pacbound.certify(reader, texts, label="y", by="region", fresh=True, independent=True).train_errors == 0


def test_the_guarantee_and_the_classifier_carry_the_threshold():
    noisy = (X[:, 0] + RANDOM.normal(size=900) > 0).astype(int)
    model = LinearSVC().fit(X[OLD], noisy[OLD])
    rates = {"positive": 1, "require": "recall>=0.9,recall>=0.5", "pick_threshold": True}
    certified = pacbound.certify(model, (X[NEW], noisy[NEW]), fresh=True, **rates)
    assert certified.required == {"miss-rate": pytest.approx(0.1)} and f"{certified.threshold:.6g}" in str(certified)
    assert np.array_equal(certified.classifier(X) == "1", model.decision_function(X) > certified.threshold)


def test_an_unfitted_estimator_keeps_its_labels(tmp_path):
    frame = FRAME.assign(y=np.array(["01", "10", "cat"])[THREE])
    boosted = xgboost.XGBClassifier(n_estimators=20)
    for estimator in (boosted, make_pipeline(FunctionTransformer(), boosted), LogisticRegression()):
        certified = pacbound.certify(estimator, frame, label="y", class_weight="balanced", out=tmp_path / "r.json")
        stored = tmp_path / certified.model.removeprefix("file:")
        assert pacbound.verify(tmp_path / "r.json", frame, model=stored).errors < 40


class Wrapper(BaseEstimator):
    def fit(self, x, y):
        self.inner = LogisticRegression().fit(x, y)
        return self

    def predict(self, x):
        return self.inner.predict(x)


def test_a_trained_model_is_never_trained_again():
    backwards = Wrapper().fit(X[OLD], 1 - TWO[OLD])
    assert errors(backwards, TWO) > 390
    with pytest.raises(InputError, match="--fresh"):
        pacbound.certify(backwards, (X, TWO))
    with pytest.raises(InputError, match="Some of the models are trained"):
        pacbound.certify([backwards, LogisticRegression()], (X, TWO))


def test_a_certificate_cannot_pose_as_another(tmp_path):
    frame, path = FRAME.assign(answer=TWO), tmp_path / "r.json"
    honest = pacbound.certify(None, frame, label="y", prediction="answer", positive=1, fresh=True).to_json()
    for forge, complaint in (
        (lambda c: c.update(model="mine.py:model"), "names a model"),
        (lambda c: c["claims"][0].update(column="b"), "does not follow"),
        (lambda c: (c.update(model="column:y"), c["prior"]["options"].update(prediction="y")), "both name"),
    ):
        forge(forged := json.loads(honest))
        path.write_text(json.dumps(forged))
        try:
            problems = pacbound.verify(path, frame).problems
        except InputError as error:
            problems = [str(error)]
        assert complaint in " ".join(problems)
    path.write_text(honest)
    with pytest.raises(InputError, match="Leave out --model"):
        pacbound.verify(path, frame, model="mine.py:model")
    with pytest.raises(InputError, match="finished model"):
        pacbound.analyze(path, dataset=frame)


def test_a_skops_file_may_hold_no_function_of_a_trusted_package(tmp_path):
    skops.io.dump(make_pipeline(FunctionTransformer(np.testing.runstring), LogisticRegression()), tmp_path / "m.skops")
    with pytest.raises(InputError, match=r"names other code: .*runstring"):
        errors(tmp_path / "m.skops", TWO)


class Stars(HubClassifier):
    """Its scores are its inputs."""

    def __init__(self, names):
        self.names = names

    def __call__(self, inputs):
        return inputs


@pytest.mark.parametrize(("names", "labels"), [("abc", "abc"), ("abc", "012"), ("123", "123"), ("210", "210")])
def test_a_hub_classifiers_outputs_go_by_name_or_by_number(names, labels):
    assert errors(Stars(list(names)), np.array(list(labels))[THREE]) == 0


@pytest.mark.parametrize(("names", "labels"), [("123", "012"), ("abc", "a12")])
def test_the_rows_may_not_choose_between_names_and_numbers(names, labels):
    with pytest.raises(InputError, match="could be the numbers of the outputs"):
        errors(Stars(list(names)), np.array(list(labels))[THREE])


def test_the_types_of_a_models_columns_are_an_assumption(tmp_path):
    FRAME[NEW].to_csv(table := tmp_path / "new.csv", index=False, sep=";", decimal=",")
    model = LogisticRegression().fit(FRAME[OLD].drop(columns="y"), TWO[OLD])
    certified = pacbound.certify(model, table, label="y", fresh=True)
    assert "column-types" in certified.assumption_codes and pacbound.verify(certified, table, model=model)
    answers = pacbound.certify(None, FRAME.assign(p=TWO), label="y", prediction="p", fresh=True)
    assert "column-types" not in answers.assumption_codes
