import gzip
import hashlib
import io
import os
import pickle
import socket
import struct
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.io import savemat

from pacbound.datasets import load_task
from pacbound.format.data.builtin import catalogue
from pacbound.format.data.loading import read_task, reload_task
from pacbound.format.data.source import Request
from pacbound.format.data.task import Selection
from pacbound.format.support.errors import InputError
from pacbound.listening import listening
from pacbound.settings import DataOptions

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (20, 28, 28), np.uint8)
COLOUR = RANDOM.integers(0, 256, (4, 3, 32, 32), np.uint8)
LABELS = (np.arange(20) % 10).astype(np.uint8)


def load(name, folder, download=False, **options):
    if not download:
        # This is how a verifier reads, so it raises instead of fetching what is missing.
        read_task(name, folder, Selection(), Request())
    return load_task(DataOptions(dataset=name, data_dir=folder, **options))


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def write_mnist(folder, separator="-", suffix=".gz", pack=gzip.compress):
    folder.mkdir(parents=True, exist_ok=True)
    for part, size in (("train", 20), ("t10k", 5)):
        (folder / f"{part}-images{separator}idx3-ubyte{suffix}").write_bytes(pack(idx(GREY[:size])))
        (folder / f"{part}-labels{separator}idx1-ubyte{suffix}").write_bytes(pack(idx(LABELS[:size])))


def test_digits_are_pinned():
    task = load_task(DataOptions())
    assert (task.train.x.shape, len(task.test), task.train.x.max(), task.facts) == ((1437, 1, 8, 8), 360, 255, ())
    assert task.info.sha256 == "2367e34a84152b87a533002ed7dae94bb06e2079ae7bc8949913a7f42f456de0"


@pytest.mark.parametrize(
    ("folder", "spelling"),
    [("mnist", ()), ("MNIST/raw", ("-", "", bytes)), ("mnist", (".", "", bytes)), ("mnist", ("-", ".gz", bytes))],
)
def test_idx_layouts(tmp_path, monkeypatch, folder, spelling):
    write_mnist(tmp_path / folder, *spelling)
    monkeypatch.setenv("PACBOUND_DATA_DIR", str(tmp_path))
    task = load("mnist", None)
    assert np.array_equal(task.train.x[:, 0], GREY) and np.array_equal(task.train.y, LABELS) and len(task.test) == 5
    assert load("mnist", tmp_path / folder).info == task.info == reload_task(task.info, Request()).info


def test_mnist_files_are_not_taken_for_fashion(tmp_path):
    write_mnist(tmp_path / "mnist")
    with pytest.raises(InputError, match=r"Put train-images-idx3-ubyte\.gz, .* in .*fashion-mnist"):
        load("fashion-mnist", tmp_path / "mnist")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(GREY)[:-1], "cut short"),
        (idx(GREY) + b"x", "longer"),
        (b"<html>", "Cannot read"),
        (gzip.compress(idx(GREY))[:99], "Cannot read"),
        (bytes([0, 0, 8, 3]) + b"\xff" * 12, "more than any built-in"),
        (idx(GREY[:, :27].copy()), "do not hold"),
        (idx(GREY[:19]), "one label for each"),
    ],
    ids=range(7),
)
def test_damaged_idx(tmp_path, content, message):
    write_mnist(tmp_path / "mnist")
    (tmp_path / "mnist/train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load("mnist", tmp_path)


def write_cifar_pickles(folder, batch, protocol=2):
    (folder / "cifar-10-batches-py").mkdir()
    for name in catalogue.DATASETS["cifar10"].read.batches:
        (folder / "cifar-10-batches-py" / name).write_bytes(pickle.dumps(batch, protocol))


@pytest.mark.parametrize("protocol", [2, 4])
def test_torchvision_cifar(tmp_path, protocol):
    write_cifar_pickles(tmp_path, {b"data": COLOUR.reshape(4, -1), b"labels": [3, 1, 4, 9]}, protocol)
    task = load("cifar10", tmp_path, duplicates="keep")
    assert len(task.train) == 20 and np.array_equal(task.test.x, COLOUR) and task.test.y.tolist() == [3, 1, 4, 9]


def test_a_pickle_runs_nothing(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_cifar_pickles(tmp_path, {b"data": Call()})
    with pytest.raises(InputError, match="not allowed"):
        load("cifar10", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_cifar100_archive_gives_fine_labels(tmp_path):
    records = b"".join(bytes([7, 96 + at]) + image.tobytes() for at, image in enumerate(COLOUR))
    with tarfile.open(tmp_path / "cifar-100-binary.tar.gz", "w:gz") as tar:
        for name in ("cifar-100-binary/train.bin", "cifar-100-binary/test.bin", "other"):
            member = tarfile.TarInfo(name)
            member.size = len(records)
            tar.addfile(member, io.BytesIO(records))
    task = load("cifar100", tmp_path)
    assert np.array_equal(task.train.x, COLOUR) and task.train.y.tolist() == [96, 97, 98, 99]
    assert task.info.classes[99] == "worm" and not (tmp_path / "other").exists()


def test_svhn_calls_zero_ten(tmp_path):
    for part in ("train", "test"):
        savemat(tmp_path / f"{part}_32x32.mat", {"X": COLOUR.transpose(2, 3, 1, 0), "y": [[10], [1], [2], [9]]})
    task = load("svhn", tmp_path)
    assert np.array_equal(task.train.x, COLOUR) and task.train.y.tolist() == [0, 1, 2, 9]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """MNIST on loopback, behind a first mirror that refuses connections. Yields the served folder."""
    folder = tmp_path / "served"
    write_mnist(folder)
    checksums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        mirrors = tuple(f"http://127.0.0.1:{port}/" for port in (deaf.getsockname()[1], server.server_port))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        dataset = replace(catalogue.DATASETS["mnist"], mirrors=mirrors, checksums=checksums)
        monkeypatch.setitem(catalogue.DATASETS, "mnist", dataset)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder
        server.shutdown()


def test_download_only_when_allowed(served, tmp_path):
    with pytest.raises(InputError, match="mnist is not in"):
        load("mnist", tmp_path / "cache")
    reports = []
    with listening(lambda *report: reports.append(report)):
        task = load("mnist", tmp_path / "cache", download=True)
    assert np.array_equal(task.train.x[:, 0], GREY)
    assert len({stage for stage, done, total in reports if done == total > 0}) == 4


def test_a_wrong_checksum_leaves_no_file(served, tmp_path):
    (served / "train-images-idx3-ubyte.gz").write_bytes(b"other")
    with pytest.raises(InputError, match="checksum is wrong"):
        load("mnist", tmp_path / "cache", download=True)
    assert not (tmp_path / "cache/mnist/train-images-idx3-ubyte.gz").exists()


def test_offline_says_which_files_to_put_where(served, tmp_path, monkeypatch):
    dataset = catalogue.DATASETS["mnist"]
    monkeypatch.setitem(catalogue.DATASETS, "mnist", replace(dataset, mirrors=dataset.mirrors[:1]))
    with pytest.raises(InputError, match=r"Cannot download .* Put .*t10k-labels-idx1-ubyte\.gz.* in .*cache.mnist"):
        load("mnist", tmp_path / "cache", download=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sha256"),
    [
        ("mnist", "ceb7dae35f33b78023fdd631afb40f55178e62cdc2ffb9a9914d62cf00c16f13"),
        ("fashion-mnist", "9b59105b0403efb11e8b880a02c46894ebc04265c845ebcbb781b324c4fdd377"),
        ("cifar10", "1195f442362167ebcd5a35e348aaaabb4065dcf0abe432f959be61d70d4968f2"),
    ],
)
def test_real_data_is_pinned(name, sha256):
    task = load(name, None)
    assert (task.info.sha256, len(task.test)) == (sha256, 10_000)
