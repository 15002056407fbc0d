"""What a practitioner would write without pacbound: a cross-validated model, a 20% hold-out and a binomial bound.

python benchmarks/plain_table.py TABLE.csv    # its labels are in the column `label`
"""

import sys

import pandas as pd
from scipy.special import betaincinv
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def baseline(frame: pd.DataFrame) -> float:
    train, held = frame[: round(0.8 * len(frame))], frame[round(0.8 * len(frame)) :]
    numbers, others = make_column_selector(dtype_include="number"), make_column_selector(dtype_exclude="number")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), others),
    )
    models = [make_pipeline(columns, model) for model in (HistGradientBoostingClassifier(), LogisticRegression())]
    x, y = train.drop(columns="label"), train.label
    best = max(models, key=lambda model: cross_val_score(model, x, y, cv=KFold(5)).mean()).fit(x, y)
    errors = (best.predict(held.drop(columns="label")) != held.label).sum()
    return betaincinv(errors + 1, len(held) - errors, 0.95)


if __name__ == "__main__":
    print(baseline(pd.read_csv(sys.argv[1])))
