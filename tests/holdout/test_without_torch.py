"""A file of predictions is certified and verified without waiting for torch."""

import numpy as np
import pandas as pd
import pytest
import torch

import pacbound
from pacbound.format import evaluation
from pacbound.format.messages.threshold import at_threshold

RUN = """
import os, shlex, sys
from pacbound.cli.main import app

os.chdir(sys.argv[1])
for case in sys.argv[2:]:
    table = case.split()[0]
    for command in (
        f"certify --label y --out out.json --dataset {case}",
        "verify out.json --no-data",
        f"verify out.json --dataset {table}",
    ):
        assert not app(shlex.split(command), standalone_mode=False), command
        heavy = {"torch", "sklearn", "scipy.stats"} | (set() if "--trained-on" in case else {"pandas"})
        assert not heavy & set(sys.modules), (command, heavy & set(sys.modules))
"""
SCORED = "scores.csv --fresh --score s --positive 1"
CASES = (
    "plain.csv --fresh --prediction p",
    "grouped.csv --fresh --prediction p --by region --each-class",
    "named.csv --fresh --prediction p",
    f"{SCORED} --require recall>=0.8,precision>=0.5",
    f"{SCORED} --loss brier --classes 0,1",
    f"{SCORED} --loss log --classes 0,1",
    "numbers.csv --fresh --prediction p --cap 2",
    "numbers.csv --fresh --prediction p --tolerance 0.5",
    # This comes last, since pandas reads the training data.
    "features.csv --prediction p --trained-on training.csv",
)


def test_a_file_of_predictions_loads_no_torch(tmp_path, new_python):
    random, n = np.random.default_rng(0), 600
    y, target = random.integers(0, 2, n), random.normal(size=n)
    s = 1 / (1 + np.exp(2 - 4 * y + random.normal(size=n)))
    plain = {"y": y, "p": (s > 0.5).astype(int)}
    tables = {
        "plain": plain,
        "grouped": plain | {"region": random.choice(["north", "south", "west"], n)},
        "named": plain | {"file": [f"scan-{number}.png" for number in random.permutation(n)]},
        "features": plain | dict(zip("abc", random.normal(size=(3, n)), strict=True)),
        "training": {"y": y} | dict(zip("abc", random.normal(size=(3, n)), strict=True)),
        "scores": {"y": y, "s": s},
        "numbers": {"y": target, "p": target + random.normal(size=n) / 4},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
    assert new_python(RUN, tmp_path, *CASES).count("Verified") == len(CASES)


@pytest.mark.parametrize(("copies", "words"), [(4, "repeat another one"), (10, "'file' has 200 values that repeat")])
def test_a_lone_column_shows_copies_even_if_it_is_that_of_by(copies, words):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200)
    frame = pd.DataFrame({"y": y, "p": y ^ (random.random(200) < 0.2), "file": [f"scan-{at}" for at in range(200)]})
    copied = pd.concat([frame] * copies).sample(frac=1, random_state=0)
    with pytest.raises(pacbound.InputError, match=words):
        pacbound.certify(None, copied, label="y", prediction="p", fresh=True, by="file")


@pytest.mark.parametrize("step", [lambda x: x, lambda x: at_threshold(1, 0.3, x)], ids=["plain", "threshold"])
def test_arrays_and_tensors_are_classified_alike(step):
    values = np.array([0, 1, 1 - 1e-6, -3, 40, -1e9, np.inf, -np.inf, np.nan], np.float32)
    logits = np.stack(np.meshgrid(values, values, values), axis=-1).reshape(-1, 3)
    ours, theirs = (evaluation.predict(step, logits, device) for device in (None, torch.device("cpu")))
    assert np.array_equal(ours.classes, theirs.classes) and np.array_equal(ours.near_tie, theirs.near_tie)
