"""Rows that are not independent stop a run, and rows that only look alike do not. Labels here are coin flips."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage

import pacbound
from pacbound import InputError

RANDOM = np.random.default_rng(14)
PEOPLE, FLIPS = RANDOM.normal(size=(24, 30)), np.arange(24) % 2
WHO = RANDOM.permutation(np.arange(1920) % 24)


def certify(data, model="linear", **options):
    return pacbound.compute(model, data, effort="quick", **options)


def visits(jitter, **columns):
    x = PEOPLE[WHO] + jitter * np.random.default_rng(0).normal(size=(len(WHO), 30))
    return pd.DataFrame(x).add_prefix("m").assign(**columns, label=FLIPS[WHO])


def easy(n=1500, seed=0):
    x = np.random.default_rng(seed).normal(size=(n, 4)).astype("float32")
    return x, (x[:, 0] > 0).astype(int)


@pytest.mark.parametrize(
    "data, found",
    [
        (visits(0.3), "clusters of near-copies, of about 7. each"),
        (visits(0, serial=RANDOM.permutation(1920) + 70_000), "values that repeat|clusters"),
        (visits(1.5, deviceNo=WHO), "column 'deviceNo' has 24 values"),
        (visits(1.5, site=[f"S-{each}" for each in WHO]), "column 'site' has 24 values"),
    ],
    ids=["no column", "running number", "named column", "unnamed column"],
)
def test_rows_of_few_people_are_stopped_unless_stated_to_be_independent(data, found):
    with pytest.raises(InputError, match=rf"({found}).*--group.*--duplicates drop.*--independent"):
        certify(data)
    stated = certify(data, independent=True)
    assert stated.bound < 0.5, "there was a false bound to stop"
    assert any("author states" in sentence for sentence in stated.assumptions) and "statement" in stated._repr_html_()
    assert pacbound.verify(stated, data)


def test_turned_copies_of_images_are_stopped():
    pictures = ndimage.gaussian_filter(RANDOM.normal(size=(24, 12, 12)), (0, 1, 1))
    turned = [np.roll(np.rot90(pictures[each], row % 4), row % 3, axis=0) for row, each in enumerate(WHO)]
    x = (128 + 150 * np.stack(turned) + RANDOM.normal(size=(1920, 12, 12))).clip(0, 255).astype(np.uint8)
    with pytest.raises(InputError, match="clusters of"):
        certify((x, FLIPS[WHO]), "mlp", dim=200, epochs=30)


def test_an_oversampled_class_is_stopped_for_its_own_bound():
    x = np.vstack([RANDOM.normal(size=(4000, 30)), np.tile(3 * PEOPLE[:5], (60, 1))]).astype("float32")
    with pytest.raises(InputError, match="on class '1'"):
        certify((x, np.repeat([0, 1], [4000, 300])))


def test_twins_across_a_split_are_stopped():
    x, y = RANDOM.normal(size=(300, 50)), RANDOM.integers(2, size=300)
    twins = (np.tile(x, (2, 1)) + 0.05 * RANDOM.normal(size=(600, 50))).astype("float32"), np.tile(y, 2)
    options = {"prior_fraction": 0.8, "tune": "none"}
    assert certify(twins, "mlp", independent=True, **options).bound < 0.3
    with pytest.raises(InputError, match="prior was trained on a copy"):
        certify(twins, "mlp", **options)


def test_a_few_ties_across_a_split_are_not():
    x, y = easy()
    x[:16], y[:16] = x[20:36], y[20:36]
    assert certify((x, y), "mlp", prior_fraction=0.6, tune="none").bound < 0.1


def test_a_streak_of_errors_is_stopped_but_not_the_same_rows_shuffled_or_sorted():
    x, y = easy(3000)
    y[1000:1250] ^= 1
    with pytest.raises(InputError, match="streaks or drift"):
        certify((x, y))
    with pytest.raises(InputError, match="streaks or drift"):
        certify((np.column_stack([x, np.arange(3000)]), y))
    for order in (RANDOM.permutation(3000), np.argsort(y, kind="stable"), np.argsort(x[:, 0])):
        assert certify((x[order], y[order])).bound < 0.2


def test_likeness_that_independent_rows_have_stops_nothing():
    cells, size = RANDOM.integers(4, size=(2500, 3)), RANDOM.normal(size=2500)
    kinds = pd.DataFrame(cells).add_prefix("kind").map("v{}".format)
    assert certify(kinds.assign(size=size, label=size + cells[:, 0] > 1.5)).bound < 0.2
    age = RANDOM.integers(18, 90, size=2500)
    assert certify(pd.DataFrame({"age": age, "size": size, "label": age > 40})).bound < 0.1
    blob = RANDOM.integers(3, size=900)
    assert certify(((9 * np.eye(3)[blob] + RANDOM.normal(size=(900, 3))).astype("float32"), blob)).bound < 0.1


def test_test_data_that_refutes_the_bound_withholds_it(tmp_path):
    x, y = easy(400, seed=1)
    with pytest.raises(InputError, match=r"refutes the bound.*depend on each other.*from elsewhere"):
        certify(easy(), test_dataset=(x, np.where(np.arange(400) % 4, y, 1 - y)), out=tmp_path / "r.json")
    assert not (tmp_path / "r.json").exists()
    unlucky = certify(easy(), test_dataset=(x[:20], np.where(np.arange(20) % 10, y[:20], 1 - y[:20])))
    assert unlucky.test_error > unlucky.bound


def test_groups_of_arrays_count_once(tmp_path):
    x, y = easy(1200)
    groups = np.arange(1200) // 4
    np.savez(tmp_path / "rows.npz", x=x, y=y, ward=groups)
    in_file, in_python = certify(tmp_path / "rows.npz", group="ward"), certify((x, y, groups))
    assert in_file.n == in_python.n == 300 - 30 and in_file.dataset.sha256 == in_python.dataset.sha256
    assert pacbound.verify(in_python, (x, y, groups)) and pacbound.verify(in_file, tmp_path / "rows.npz")
    with pytest.raises(InputError, match="finds no groups"):
        pacbound.verify(in_python, (x, y))


@pytest.mark.parametrize("rule, name", [("folder", "p{0}/{1}.png"), (r"^(p\d+)_", "p{0}_{1}.png")])
def test_groups_of_images_count_once(tmp_path, bars, rule, name):
    for row, (image, label) in enumerate(zip(*bars(240, classes=2), strict=True)):
        (path := tmp_path / "ab"[label] / name.format(row // 3, row)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(path)
    certified = certify(tmp_path, group=rule)
    assert certified.n == 80 - 30 and pacbound.verify(certified, tmp_path)
    with pytest.raises(InputError, match="finds no group for the image"):
        certify(tmp_path, group="^scan")
