"""Routes by which something fitted to the certified rows could reach a classifier without being in its message."""

import array
import io
import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, TargetEncoder
from torch import nn

import pacbound
from pacbound import InputError

RANDOM = np.random.default_rng(3)
X, COINS = RANDOM.normal(size=(300, 600)).astype("float32"), RANDOM.integers(2, size=300)
FITTED = RANDOM.normal(size=600).tolist()
PICKED = sorted(RANDOM.permutation(600)[:100].tolist())
BRIEF = {"effort": "quick", "epochs": 1, "quant_epochs": 1, "dim": 3}


class Scoring(nn.Module):
    def __init__(self, score):
        super().__init__()
        self.score, self.head = score, nn.Linear(1, 2)

    def forward(self, x):
        return self.head(self.score(x).reshape(-1, 1).float())


FILE = io.BytesIO()
torch.save(torch.tensor(FITTED), FILE)


def through_numpy(x):
    (room := torch.zeros(600)).numpy()[:] = FITTED
    return x @ room


def through_a_copy(x):
    (room := torch.zeros(len(x), 600))[:, :].copy_(x)
    return torch.tensor([float(row[7] > 50) for row in room.tolist()])


def clearing(x):
    for column in PICKED:
        x[:, column] = 0
    return x.sum(dim=1)


def swallowing(x):
    try:
        return x @ x.new(FITTED)
    except Exception:
        return x[:, 0]


REFUSED = {
    "numpy": lambda x: torch.from_numpy((x.detach().numpy() @ FITTED > 1e6) * 1.0),
    "python branches": lambda x: torch.stack([row[0] if row[5] > 3 else row[1] for row in x]),
    "through a copy": through_a_copy,
    "keyword": lambda x: x @ torch.tensor(data=FITTED),
    "legacy constructor": lambda x: x @ torch.FloatTensor(FITTED),
    "buffer": lambda x: x @ torch.frombuffer(array.array("f", FITTED), dtype=torch.float32),
    "swallowing": swallowing,
    "list of columns": lambda x: x[:, PICKED].sum(dim=1),
    "loop over columns": lambda x: sum(x[:, column] for column in PICKED),
    "loop over weights": lambda x: sum(weight * x[:, at] for at, weight in enumerate(FITTED)),
    "loop over signs": lambda x: sum(x[:, at] if weight > 0 else -x[:, at] for at, weight in enumerate(FITTED)),
    "a file": lambda x: x @ torch.load(io.BytesIO(FILE.getvalue())),
    "a small table": lambda x: (x[:, :4] @ torch.tensor([FITTED[:4], FITTED[4:8]]).T).sum(dim=1),
    "eight columns": lambda x: x[:, PICKED[:8]].sum(dim=1),
    "some of its parts": lambda x: sum(column for at, column in enumerate(x.T) if at in PICKED),
    "cleared columns": clearing,
    "a few signs": lambda x: sum(x[:, at] * (1 if weight > 0 else -1) for at, weight in enumerate(FITTED[:150])),
    "shared memory": through_numpy,
}


@pytest.mark.parametrize("route", REFUSED)
def test_a_model_that_uses_more_than_its_input_and_weights_is_refused(route):
    with pytest.raises(InputError, match="seed cannot regenerate"):
        pacbound.compute(Scoring(REFUSED[route]), (X, COINS), **BRIEF)


def asserting(x):
    assert not x.isnan().any()
    return x[:, 0]


ALLOWED = {
    "an assertion": asserting,
    "a few numbers": lambda x: 0.3 * x[:, [0, 4, 9]].sum(dim=1) + torch.tensor(data=[0.5]),
    "a regular loop": lambda x: sum(0.5 * x[:, at].tanh() for at in range(0, 600, 2)),
    "a range of columns": lambda x: x[:, list(range(10, 200, 5))].mean(dim=1),
    "a formula": lambda x: x @ (torch.arange(600) * math.pi / 600).cos(),
    "a mask": lambda x: x.masked_fill(x < 0, 0).view(-1, 20, 30).amax(dim=(1, 2)),
}


@pytest.mark.parametrize("kind", ALLOWED)
def test_a_model_with_no_data_in_it_is_not(kind):
    assert pacbound.compute(Scoring(ALLOWED[kind]), (X, COINS), **BRIEF).setting == "scratch"


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.rows = nn.Embedding(9, 4), nn.GRU(4, 2, batch_first=True)

    def forward(self, x):
        lengths = (x > 0).sum(dim=1).clamp(min=1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(self.words(x), lengths, batch_first=True, enforce_sorted=False)
        self.last = self.rows(packed)[1][0]
        return self.last


def test_packed_sequences_and_a_stored_activation_work():
    x = RANDOM.integers(9, size=(200, 7))
    assert pacbound.verify(pacbound.compute(Packed(), (x, x[:, 0] % 2), **BRIEF), (x, x[:, 0] % 2), model=Packed())


@pytest.mark.parametrize("norm", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_the_vectors_of_a_spectral_norm_come_from_the_seed(norm):
    first, second = (pacbound.compute(norm(nn.Linear(600, 2)), (X, COINS), **BRIEF, step=0.1) for _ in range(2))
    assert torch.equal(first.classifier(first.prepare(X)), second.classifier(second.prepare(X)))


@pytest.mark.parametrize("source", ["Training set", "x_train, y_train", "train.csv", "the same rows", "trainset"])
def test_weights_said_to_come_from_the_training_data_are_refused(source):
    with pytest.raises(InputError, match=r"fresh data.*--teacher"):
        pacbound.compute(nn.Linear(600, 2), (X, COINS), pretrained_on=source, tune="none")


def test_the_estimator_refuses_to_follow_a_fitted_step():
    estimator = pacbound.CertifiedClassifier("linear", effort="quick")
    for last in (estimator, GridSearchCV(estimator, {"seed": [0]}, cv=2, error_score="raise")):
        with pytest.raises(InputError, match=r"'selectkbest' is fitted on the rows.*preprocess="):
            make_pipeline(SelectKBest(k=60), last).fit(X, COINS)
    assert not hasattr(estimator, "bound_")
    assert make_pipeline(Normalizer(), estimator).fit(X, COINS)[-1].bound_ > 0.5


def test_the_estimator_fits_its_preprocessing_on_rows_that_it_does_not_certify():
    estimator = pacbound.CertifiedClassifier("linear", effort="quick", preprocess=SelectKBest(k=60)).fit(X, COINS)
    assert estimator.bound_ > 0.5 and len(estimator.certified_rows_) == 210
    rows, changed = estimator.certified_rows_, COINS.copy()
    changed[rows] ^= 1
    scores = estimator.preprocess_.scores_
    assert np.array_equal(estimator.fit(X, changed).preprocess_.scores_, scores)

    wide = np.hstack([X[:, :5], 9 * X[:, 5:6]])
    useful = estimator.set_params(preprocess=PCA(1)).fit(wide, labels := (X[:, 5] > 0).astype(int))
    assert 1 - useful.score(wide, labels) < useful.bound_ < 0.3
    assert pacbound.verify(useful.certificate_, (useful.preprocess_.transform(wide[rows]), labels[rows]))


def test_preprocessing_does_not_hide_that_rows_belong_together():
    patient = np.arange(2000) % 80
    frame = pd.DataFrame({"patient": patient, "size": RANDOM.normal(size=2000)})
    encoder = make_column_transformer((TargetEncoder(), ["patient"]), remainder="passthrough")
    estimator = pacbound.CertifiedClassifier("linear", effort="quick", preprocess=encoder)
    with pytest.raises(InputError, match="column 'patient' has 80 values"):
        estimator.fit(frame, COINS[patient])
    assert not hasattr(estimator, "bound_")
