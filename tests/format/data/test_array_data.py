import io
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pacbound.datasets import load_task
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.loading import reload_task
from pacbound.format.data.new_examples import prepare_inputs
from pacbound.format.data.source import Request
from pacbound.format.data.task import UNKNOWN
from pacbound.format.support import storage
from pacbound.format.support.errors import InputError
from pacbound.preparation import open_task
from pacbound.settings import DataOptions, Settings

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (200, 3, 6, 5), np.uint8)
FLOATS = RANDOM.normal(5, 3, (200, 4))
Y = np.arange(200) % 3


def load(dataset, **options):
    return load_task(DataOptions(dataset=dataset, **options))


def positions(examples):
    """Which of PIXELS these are."""
    index = {image.tobytes(): at for at, image in enumerate(PIXELS)}
    return [index[image.tobytes()] for image in examples.x]


@pytest.mark.parametrize(("lowest", "code"), [(0, 0), (1, 2), (-1, 1)])
def test_integer_labels_are_charged_and_no_row_is_lost(lowest, code):
    task = load((PIXELS, Y + lowest))
    assert (task.facts, task.info.classes[0]) == ((code, 3), str(lowest)) and np.array_equal(task.train.y, Y)
    assert load((PIXELS, Y + lowest), classes="-1,0,1,2,3").facts == ()


def test_every_container_gives_the_same_examples(tmp_path):
    np.savez(tmp_path / "last.npz", x=np.asfortranarray(PIXELS.transpose(0, 2, 3, 1)), y=Y[:, None])
    np.savez_compressed(tmp_path / "both.npz", x_train=PIXELS, y_train=Y, x_test=PIXELS[:7], y_test=Y[:7])
    tensors = torch.from_numpy(PIXELS), torch.from_numpy(Y)
    sources = [tmp_path / "last.npz", tmp_path / "both.npz", tensors, torch.utils.data.TensorDataset(*tensors)]
    tasks = [load(source) for source in sources]
    assert all(np.array_equal(task.train.x, PIXELS) and np.array_equal(task.train.y, Y) for task in tasks)
    assert [task.test and len(task.test) for task in tasks] == [None, 7, None, None]


def test_fingerprint_ignores_order_only_without_a_split():
    def sha(order, y=Y, **options):
        return load((PIXELS[order], y[order]), **options).info.sha256

    forward, backward = np.arange(200), np.arange(200)[::-1]
    assert sha(forward) == sha(backward) != sha(forward, np.roll(Y, 1))
    assert sha(forward, prior_fraction=0.5) != sha(backward, prior_fraction=0.5)


@pytest.mark.parametrize("options", [{}, {"prior_fraction": 0.5}])
def test_certified_rows_shape_nothing(options):
    names = np.array(["ant", "bee", "cat"])[Y]
    certified = positions(load((PIXELS, names), **options).train)
    x, y = FLOATS.copy(), names.copy()
    x[certified] *= 1e6
    y[certified[0]] = "dog"
    before, after = load((FLOATS, names), **options), load((x, y), duplicates="keep", **options)
    assert (before.info.preparation, before.info.classes) == (after.info.preparation, after.info.classes)
    assert after.train.y[0] == UNKNOWN and after.facts == ()


def test_a_prior_never_learns_the_class_count_from_certified_rows():
    y = Y.copy()
    y[positions(load((PIXELS, Y), prior_fraction=0.5).train)[0]] = 9
    assert load((PIXELS, y), prior_fraction=0.5).info.classes == ("0", "1", "2")


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.integers(40, 200), st.floats(0.3, 0.9))
def test_prior_split_is_disjoint_and_blind(size, fraction):
    task, relabelled = (load((PIXELS, y), train_size=size, prior_fraction=fraction) for y in (Y, np.sort(Y)))
    assert len(set(positions(task.prior) + positions(task.train))) == size == len(task.prior) + len(task.train)
    assert len(task.prior) == round(size * fraction) and positions(task.prior) == positions(relabelled.prior)


def test_subsets_are_nested_and_not_the_first_rows():
    small, large = (positions(load((PIXELS, Y), train_size=size).train) for size in (20, 60))
    assert set(small) < set(large) and 60 < np.mean(small) < 140


def test_random_labels_are_uniform_whatever_the_true_ones():
    skewed = np.minimum(np.arange(200), 2)
    one, other = (load((PIXELS, y), shuffle_labels=True) for y in (Y, skewed))
    assert np.array_equal(one.train.y, other.train.y) and np.bincount(other.train.y).min() > 45


def test_shuffled_pixels_follow_into_test_and_new_data():
    task = load((PIXELS, Y), shuffle_pixels=True, test_dataset=(PIXELS, Y))
    assert not np.array_equal(task.train.x, PIXELS)
    assert np.array_equal(np.sort(task.train.x.reshape(200, 3, -1)), np.sort(PIXELS.reshape(200, 3, -1)))
    assert np.array_equal(task.test.x, task.train.x)
    assert np.array_equal(prepare_inputs(task.info, PIXELS).x, task.train.x)


def test_repeats_must_be_settled():
    copies = (np.tile(PIXELS, (5, 1, 1, 1)), np.tile(Y, 5))
    with pytest.raises(InputError, match=r"800 of the 1,000 .* --duplicates drop"):
        open_task(Settings.of(dataset=copies))
    assert load(copies, duplicates="keep").info.repeats == 800
    task = load(copies, duplicates="drop", prior_fraction=0.5)
    assert sorted(positions(task.prior) + positions(task.train)) == list(range(200)) and task.info.repeats == 0


def test_the_split_grows_for_many_classes_and_for_a_rare_one():
    x = np.arange(4000)[:, None]
    assert len(load((x, (x % 40).astype(str))).info.classes) == 40
    assert load((x, x % 400 == 0)).info.classes == ("false", "true")


@pytest.mark.parametrize("rescale", [True, False])
def test_reload_and_new_inputs_agree_after_json(rescale):
    options = DataOptions(dataset=(FLOATS, Y), test_dataset=(FLOATS, Y), classes="2,1,0", train_size=150)
    task = load_task(options, Request(rescale=rescale))
    info = DatasetInfo.model_validate_json(task.info.model_dump_json(), strict=True)
    assert info == task.info == reload_task(info, Request(rescale=rescale), (FLOATS, Y)).info
    assert {name: value for name, value in info.options.items() if value} == {
        "classes": ["2", "1", "0"],
        "train_size": 150,
    }
    assert np.array_equal(prepare_inputs(info, FLOATS).x, task.test.x)
    assert (len(task.train), round(task.train.x.mean())) == ((120, 0) if rescale else (150, 5))


def test_float_images_get_the_unit_range_and_tokens_stay():
    task = load((PIXELS[:, 0, :5] * 2.0 - 9, Y))
    assert task.info.input_shape == (1, 5, 5) and task.train.x.mean() == pytest.approx(0.5, abs=0.02)
    tokens = RANDOM.integers(0, 5000, (200, 7), np.int32)
    assert np.array_equal(load((tokens, Y)).train.x, tokens)


def test_large_data_goes_to_a_file(monkeypatch):
    expected = load((FLOATS, Y)).info
    monkeypatch.setattr(storage, "SPOOL_BYTES", 100)
    monkeypatch.setattr(storage, "BATCH_VALUES", 50)
    task = load((FLOATS, Y))
    assert isinstance(task.train.x, np.memmap) and task.info == expected


class Augmented(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        return torch.rand(3), index % 2


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        ((np.where(np.arange(200)[:, None] == 77, np.nan, FLOATS), Y), {}, "nan at index 77"),
        ((FLOATS, FLOATS[:, 0]), {}, "continuous target"),
        ((FLOATS, Y * 50_000), {}, "continuous target"),
        ((FLOATS, Y * 0), {}, "Only one class"),
        ((FLOATS, np.eye(3)[Y]), {}, "argmax"),
        ((FLOATS, np.where(Y == 1, np.nan, Y)), {}, "no label at index 1"),
        ((FLOATS, Y), {"train_size": 201}, "only 200"),
        ((FLOATS, Y), {"prior_fraction": 0.999}, "too few"),
        ((FLOATS, Y), {"shuffle_pixels": True}, "needs images"),
        ((FLOATS, Y), {"group": "a"}, "finds no groups"),
        ((FLOATS, Y), {"classes": "a,a"}, "different names"),
        ((FLOATS, Y), {"test_dataset": (FLOATS[:, :3], Y)}, "the classifier takes"),
        ((PIXELS, Y), {"test_dataset": (PIXELS / 255, Y)}, "not uint8"),
        ([(np.zeros(2), 0), (np.zeros(3), 1)], {}, "Item 1 .* fixed shape"),
        (Augmented(torch.zeros(9)), {}, "augmentation"),
        (FLOATS, {}, "alone is not a dataset"),
        ("mnsit", {}, "built-in datasets are"),
    ],
)
def test_refusals(dataset, options, message):
    with pytest.raises(InputError, match=message):
        load(dataset, **options)


@pytest.mark.parametrize(
    ("descr", "shape", "message"),
    [("u1", (2**40, 9), "The limits are"), ("u1", (10**6, 10**4), "does not match"), ("O", (2,), "unsafe")],
)
def test_npz_headers_are_checked_before_allocating(tmp_path, descr, shape, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "bad.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(InputError, match=message):
        load(tmp_path / "bad.npz")


def test_a_certificate_names_no_file_to_open(tmp_path):
    np.savez(tmp_path / "data.npz", x=PIXELS, y=Y)
    info = load((PIXELS, Y)).info
    with pytest.raises(InputError, match="--dataset"):
        reload_task(info.model_copy(update={"kind": "builtin", "name": str(tmp_path / "data.npz")}), Request())
    with pytest.raises(InputError, match="test_dataset"):
        reload_task(
            info.model_copy(update={"options": {"test_dataset": str(tmp_path / "data.npz")}}), Request(), (PIXELS, Y)
        )
