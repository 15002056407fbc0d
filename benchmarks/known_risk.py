"""How often each route of `certify` states something false, on data whose true rates are known.

    python benchmarks/known_risk.py [--runs 200] [--delta 0.2] [ROUTE ...]

A run fails if any of its bounds is below the true rate, which is measured on 100,000 further examples. Delta is large,
so that failures are common enough to count. The guards are off, since withholding could only hide failures.
"""

import argparse
import logging

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import pacbound


def draw(random, n):
    x = random.normal(size=(n, 3))
    frame = pd.DataFrame(x, columns=list("abc")).assign(site=np.where(x[:, 2] > 0, "east", "west"))
    return frame.assign(label=(random.random(n) < expit(3 * x[:, 0] + x[:, 1] - 1)).astype(int))


def rule(angle):
    """A finished model. Those with opposite angles are about equally good, so the best of them is mostly luck."""

    def scores(x):
        chance = expit(3 * (np.cos(angle) * x.a + np.sin(angle) * x.c) + x.b - 1).to_numpy()
        return np.stack([1 - chance, chance], axis=1)

    return scores


def answers(data):
    return data.assign(answer=rule(0)(data).argmax(axis=1))


def compared(data, random):
    data = data.drop(columns="site")
    model = KNeighborsClassifier(1).fit(data.drop(columns="label"), data.label)
    return {"model": model, "dataset": data, "unlabelled": draw(random, 200)}


FRESH = {"fresh": True}
ROUTES = {
    "one model": lambda data, _: {"model": rule(0), **FRESH},
    "predictions": lambda data, _: {"dataset": answers(data), "prediction": "answer", **FRESH},
    "six candidates": lambda data, _: {"model": [rule(angle) for angle in (-0.7, -0.6, -0.5, 0.5, 0.6, 0.7)], **FRESH},
    "every rate": lambda data, _: {"model": rule(0), "positive": 1, "each_class": True, "by": "site", **FRESH},
    "a threshold": lambda data, _: {
        "model": rule(0),
        "positive": 1,
        "require": "recall>=0.9",
        "pick_threshold": True,
        **FRESH,
    },
    "an estimator": lambda data, _: {"model": DecisionTreeClassifier(), "dataset": data.drop(columns="site")},
    "data alone": lambda data, _: {},
    "unlabelled": compared,
}


def is_false(certified, population) -> bool:
    said = certified.predict(answers(population)).classes
    truth = population.label.to_numpy().astype(str)
    rates = [(certified.bound, said != truth)]
    for claim in certified.claims:
        over = {
            "miss-rate": truth == claim.of,
            "false-positive-rate": truth != claim.of,
            "false-discovery-rate": said == claim.of,
            "error": population.site.to_numpy() == claim.of,
        }
        rates.append((claim.bound, (said != truth)[over[claim.metric]]))
    return any(len(wrong) and wrong.mean() > bound for bound, wrong in rates)


def failures(route: str, runs: int, delta: float, population_size: int = 100_000) -> int:
    random = np.random.default_rng(0)
    population, count = draw(random, population_size), 0
    for _ in range(runs):
        options = {"dataset": (data := draw(random, 200))} | ROUTES[route](data, random)
        count += is_false(pacbound.certify(delta=delta, independent=True, **options), population)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("routes", nargs="*", default=list(ROUTES))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--delta", type=float, default=0.2)
    given = parser.parse_args()
    logging.getLogger("pacbound").setLevel(logging.ERROR)
    print(f"| route | false in {given.runs} runs | p-value against delta = {given.delta} |\n|---|---|---|")
    for route in given.routes:
        count = failures(route, given.runs, given.delta)
        chance = binomtest(count, given.runs, given.delta, alternative="greater").pvalue
        print(f"| {route} | {count} | {chance:.2f} |", flush=True)


if __name__ == "__main__":
    main()
