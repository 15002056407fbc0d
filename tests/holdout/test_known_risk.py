"""Each route is false no more often than delta allows. benchmarks/known_risk.py does the same at length."""

import runpy
from pathlib import Path

import pytest
from scipy.stats import binom

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/known_risk.py"))
SLOW = ("data alone", "unlabelled")


@pytest.mark.parametrize("route", SIMULATION["ROUTES"])
def test_failures_are_within_delta(route):
    runs, delta = (4, 0.05) if route in SLOW else (20, 0.3)
    count = SIMULATION["failures"](route, runs, delta, population_size=5000)
    assert count <= binom.ppf(0.99, runs, delta)
    # With so large a delta, an exact bound is often false. So a simulation that never saw that would be broken.
    assert count or route not in ("one model", "predictions")
