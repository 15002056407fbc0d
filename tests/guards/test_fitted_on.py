"""A model is refused on rows that it was fitted on, and never on fresh ones, however many ties they have."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import datasets, ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, minmax_scale, scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from pacbound.format.support.errors import InputError
from pacbound.guards.fitted_on import refuse_fitted_on
from pacbound.guards.overlap import unusual_overlap

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(1200, 8)), RANDOM.integers(2, size=1200)
TABLES = {
    "continuous": (X, Y),
    "rounded": (X.round(2), Y),
    "finely rounded": (X.round(3), Y),
    "discrete": ((X > 0).astype(float), Y),
    "tied": (X[RANDOM.integers(1200, size=1200)], Y),
    "clipped": (X.clip(-2.9, 2.9), Y),
    "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    "digits": tuple(part[:400] for part in datasets.load_digits(return_X_y=True)),
}


def behind(*steps):
    return make_pipeline(*steps, DummyClassifier())


TREE = DecisionTreeClassifier(random_state=0)
# These are also seen from a fifth of their rows, and from a table of which their rows are half.
REVEALING = {
    "neighbours": make_pipeline(PCA(4), KNeighborsClassifier()),
    "Gaussian process": GaussianProcessClassifier(optimizer=None),
    "forest": ensemble.RandomForestClassifier(30, random_state=0),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=3),
    "xgboost": xgboost.XGBClassifier(n_estimators=50, n_jobs=1),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1),
}
MODELS = REVEALING | {
    "support vectors": SVC(),
    "scaler": behind(StandardScaler()),
    "range": behind(MinMaxScaler()),
    "components": behind(PCA(2)),
    "imputer": behind("passthrough", SimpleImputer()),
    "Gaussian Bayes": GaussianNB(),
    "Bernoulli Bayes": BernoulliNB(),
    "discriminant": LinearDiscriminantAnalysis(),
    "logistic": LogisticRegression(),
    "logistic with C": LogisticRegression(C=0.01),
    "unpenalised": LogisticRegression(alpha=0, class_weight="balanced"),
    "tree": TREE,
    "extra trees": ensemble.ExtraTreesClassifier(3, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
}
WRAPPED = {
    "search": GridSearchCV(TREE, {"max_depth": [5]}, cv=2),
    "calibrated": CalibratedClassifierCV(TREE, cv=2),
    "voting": ensemble.VotingClassifier([("a", DummyClassifier()), ("b", LogisticRegression())]),
    "stacking": ensemble.StackingClassifier([("a", GaussianNB())], cv=2),
    "bag": ensemble.BaggingClassifier(n_estimators=3, max_features=0.5, random_state=0),
}


def refused(model, x, y=None):
    try:
        refuse_fitted_on(model, x, None if y is None else y.astype(str))
    except InputError as error:
        assert "rows that the model never saw" in str(error)
        return True
    return False


@pytest.mark.parametrize("name", MODELS | WRAPPED)
def test_a_model_is_refused_on_its_own_rows(name):
    model = clone((MODELS | WRAPPED)[name]).fit(X[:600], Y[:600])
    assert refused(model, X[:600][::-1], Y[:600][::-1])
    assert refused(FrozenEstimator(model), X[:600], Y[:600])
    assert not refused(model, X[600:], Y[600:])
    if name in REVEALING:
        assert refused(model, X[:120], Y[:120]) and refused(model, X, Y)


@pytest.mark.parametrize("table", TABLES)
def test_fresh_rows_pass(table):
    x, y = TABLES[table]
    x, fresh, y, labels = train_test_split(x, y, test_size=0.5, stratify=y, random_state=0)
    for name, model in MODELS.items():
        model = clone(model).fit(x, y)
        assert not refused(model, fresh, labels) and not refused(model, fresh[:100], labels[:100]), name


@pytest.mark.parametrize("name", ["tree", "forest", "extra trees", "histogram boosting", "xgboost", "lightgbm"])
def test_leaves_give_away_discrete_rows(name):
    x, y = TABLES["discrete"]
    assert refused(clone(MODELS[name]).fit(x, y), x)


def test_support_vectors_are_seen_among_more_rows_or_fewer():
    model = SVC().fit(X[:1000], Y[:1000])
    assert refused(model, X[:200]) and refused(model, X)


def test_a_shallow_forest_is_seen_from_its_samples():
    x, y = TABLES["discrete"]
    assert refused(ensemble.RandomForestClassifier(3, max_depth=4, random_state=0).fit(x, y), x)


def test_boosting_that_held_some_rows_back():
    x = np.column_stack([np.arange(1200) % 200, (X[:, 0] * 500).round()])
    assert refused(
        ensemble.HistGradientBoostingClassifier(max_iter=3, early_stopping=True, random_state=0).fit(x, Y), x
    )


def test_boosters_without_their_wrappers():
    for booster in (
        xgboost.train({"nthread": 1}, xgboost.DMatrix(X[:600], Y[:600]), 50),
        lightgbm.train({"num_threads": 1, "verbose": -1}, lightgbm.Dataset(X[:600], Y[:600]), 50),
    ):
        assert refused(booster, X[:600]) and refused(booster, X[:120]) and not refused(booster, X[600:])


def test_a_table_is_followed_through_its_columns():
    table = pd.DataFrame(X).add_prefix("m").assign(town=np.array(["a", "b", "c"])[np.arange(1200) % 3])
    columns = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), ["m0", "m1"]))
    model = behind(columns).fit(table[:600], Y[:600])
    with pytest.raises(InputError, match="in its StandardScaler, the means"):
        refuse_fitted_on(model, table[:600])
    assert not refused(model, table[600:])


@pytest.mark.parametrize("steps", [(TfidfVectorizer(), DummyClassifier()), (CountVectorizer(), MultinomialNB())])
def test_texts(steps):
    texts = [" ".join(f"w{word}" for word in row) for row in np.random.default_rng(1).zipf(1.2, (1200, 20))]
    model = make_pipeline(*steps).fit(texts[:600], Y[:600])
    assert refused(model, texts[:600]) and refused(model, texts[:120]) and refused(model, texts)
    assert not refused(model, texts[600:])


def test_what_a_split_or_a_scaling_makes_equal_is_no_sign():
    y = np.arange(1200) % 30
    x = X + 100 * y[:, None]
    assert not refused(clone(TREE).fit(x[:600], y[:600]), x[600:])
    for scaled, step in ((scale, StandardScaler()), (minmax_scale, MinMaxScaler())):
        assert not refused(behind(step).fit(scaled(X[:600]), Y[:600]), scaled(X[600:]))


def test_what_cannot_be_probed_passes():
    for model in (len, None, SVC(), make_pipeline(PCA(), SVC()), clone(TREE).fit(X, Y)):
        assert not refused(model, ["some", "texts"])


def test_shared_rows_are_counted():
    x = np.where(X > 2, np.nan, X)
    keys = np.array([row.tobytes() for row in x])
    assert unusual_overlap(x, x) == 1200 and unusual_overlap(x, x[:10]) == unusual_overlap(keys[:10], keys) == 10
    assert unusual_overlap(x[:620], x[600:]) == 20 and unusual_overlap(x[:600], x[600:]) == 0
    assert unusual_overlap(x[:100], x[:500].repeat(3, axis=0)) == 100
    assert unusual_overlap(x.repeat(2, axis=0), x.repeat(2, axis=0)) == 2400


@pytest.mark.parametrize("values", [2, 30, 1000, 30_000])
def test_ties_by_chance_are_no_overlap(values):
    random = np.random.default_rng(values)
    for _ in range(20):
        rows, others = random.integers(values, size=(300, 1)), random.integers(values, size=(2000, 1))
        assert not unusual_overlap(rows, others) and not unusual_overlap(rows, random.choice(others, 6000))
