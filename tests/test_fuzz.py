"""Damaged input gets a right answer or a refusal in words, within a cap on memory and on time."""

import contextlib
import gzip
import io
import json
import os
import pickle
import re
import signal
import struct
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import pacbound
from pacbound.analysis.records import Analysis
from pacbound.config import with_config
from pacbound.datasets import load_task
from pacbound.format import bounds
from pacbound.format.data.builtin.file_formats import read_cifar_pickle, read_idx
from pacbound.format.data.new_examples import prepare_inputs
from pacbound.format.messages import bits, decode
from pacbound.format.priors.weights import read_weights
from pacbound.format.support.errors import PacboundError
from pacbound.reporting import analysis_tables, grids, wording
from pacbound.reporting.summary import Sweep
from pacbound.settings import DataOptions, Settings
from pacbound.training.encoding import to_base64
from pacbound.training.lengths import complexity_of_bits

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")

SECONDS, MORE_BYTES = 30, 1 << 30


@contextlib.contextmanager
def capped():
    """A refusal passes, unless it is the cap on memory that made it one."""
    used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    handler = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"Still running after {SECONDS} s."))
    resource.setrlimit(resource.RLIMIT_DATA, (used + MORE_BYTES, limits[1]))
    signal.alarm(SECONDS)
    try:
        yield
    except PacboundError as error:
        assert not isinstance(error.__cause__, MemoryError) and "allocate" not in str(error.__cause__)
    finally:
        signal.alarm(0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGALRM, handler)


def test_the_caps_hold():
    with pytest.raises(MemoryError), capped():
        np.empty(2 * MORE_BYTES, np.uint8)
    with pytest.raises(pytest.fail.Exception), capped():
        os.kill(os.getpid(), signal.SIGALRM)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


VALUES = st.sampled_from(
    [
        *(None, True, -1, 0, 1, 2, 17, 0.5, 1e-300, 1e300, 2**53, "", "x", "a:b", "\0", "mlp", "0" * 64),
        *([], [0], [3], ["a"], ["a", "a"], [2, 2], [1, 1, 1], [1, 2**40, 2**40], {}, {"a": 1}, {"classes": []}),
        *({"train_size": 1}, {"prior_fraction": 0.5}, {"numeric": 9}, {"text": "x"}, {"weights_sha256": "0" * 64}),
    ]
)


@pytest.fixture(scope="module")
def honest():
    """Unbalanced rows of numbers, whose certificate has a fitted schema, charged facts and class bounds."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(90, 3))
    data = x, (x[:, 0] > 0.8).astype(int)
    return data, json.loads(pacbound.compute("additive", data, effort="quick", dim=4).to_json())


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def edited(report, place, value):
    report = inner = json.loads(json.dumps(report))
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    return report


def use(report, data, folder):
    """Whatever a reader of the certificate might do. A claim that passes must follow from the real errors."""
    path = folder / "edited.json"
    path.write_text(json.dumps(report))
    with capped():
        if verdict := pacbound.verify(path, data):
            claim = verdict.certificate
            least = bounds.catoni(verdict.errors, claim.n, complexity_of_bits(claim.message.bits, claim.delta))
            assert claim.bound >= least - 1e-9
    with capped():
        wording.as_html(pacbound.Certificate.read(path))
    with capped():
        pacbound.load(path).predict(data[0][:2])


@given(draws=st.data(), value=VALUES)
def test_an_edited_field_gives_a_verdict_or_a_refusal(honest, folder, draws, value):
    data, report = honest
    use(edited(report, draws.draw(st.sampled_from(list(places(report)))), value), data, folder)


@pytest.mark.parametrize(
    "place, value",
    [
        (("dataset", "input_shape"), []),
        (("dataset", "input_shape"), [2**50]),
        (("class_bounds", "bounds"), []),
    ],
)
def test_an_impossible_schema_is_refused(honest, folder, place, value):
    data, report = honest
    use(edited(report, place, value), data, folder)


@given(flips=st.sets(st.integers(0, 40), max_size=3), keep=st.integers(2, 60), tail=st.text("01", max_size=12))
def test_an_edited_message_gives_a_verdict_or_a_refusal(honest, folder, flips, keep, tail):
    data, report = honest
    sent = bits.from_base64(report["message"]["base64"], report["message"]["bits"])
    sent = "".join("10"[int(bit)] if at in flips else bit for at, bit in enumerate(sent))[:keep] + tail
    fields = {"bits": len(sent), "base64": to_base64(sent), "sha256": bits.checksum(sent)}
    use(report | {"message": report["message"] | fields}, data, folder)


@given(sent=st.text("01", max_size=200), charges=st.integers(0, 2))
def test_any_bits_decode_or_are_refused(sent, charges):
    with capped():
        decoded = decode(sent, charges)
        assert sum(decoded.lengths()["breakdown"].values()) == len(sent)


@pytest.fixture(scope="module")
def documents(honest, folder):
    data = honest[0]
    found = pacbound.sweep("linear", data, dim=[2, 4], effort="quick", out=folder / "sweep")
    analysis = pacbound.analyze(folder / "sweep/best.json", data, examples=20, sign_draws=1)
    return {Sweep: json.loads(found.to_json()), Analysis: json.loads(analysis.to_json())}


@pytest.mark.parametrize(
    "kind, show",
    [
        (Sweep, lambda sweep: (sweep.to_csv(), str(sweep), grids.grid(sweep.points), grids.edge_notices(sweep))),
        (Analysis, analysis_tables.analysis_sections),
    ],
)
@given(draws=st.data(), value=VALUES)
def test_an_edited_sweep_or_analysis_is_shown_or_refused(documents, folder, kind, show, draws, value):
    place = draws.draw(st.sampled_from(list(places(documents[kind]))))
    (folder / "edited.json").write_text(json.dumps(edited(documents[kind], place, value)))
    with capped():
        show(kind.read(folder / "edited.json"))


TOML_VALUES = st.sampled_from(
    [
        *("0", "-1", "2", "0.5", "nan", "inf", "1e999", "9" * 5000, "true", "1979-05-27", "''", "'x'", "'a=b,'", '"'),
        *('"\\u0000"', "'lattice'", "[]", "[1, 'a']", "[[4, 1]]", "{}", "{a = -1}", "[" * 2000),
    ]
)


@example(lines={"cls": "0"}, flags={})
@given(
    lines=st.dictionaries(st.sampled_from([*Settings.model_fields, "cls", "self", "a.b"]), TOML_VALUES, max_size=2),
    flags=st.sampled_from([{}, {"levels": 3}, {"step": 1.0}, {"model": "mlp"}]),
)
def test_any_config_gives_settings_or_a_refusal(folder, lines, flags):
    (folder / "config.toml").write_text("".join(f"{name} = {value}\n" for name, value in lines.items()))
    with capped():
        Settings.of(**with_config(folder / "config.toml", flags))


def damaged(raw):
    """The file with a few bytes changed, mostly near its start, and perhaps cut short."""
    at = st.integers(0, min(200, len(raw) - 1)) | st.integers(0, len(raw) - 1)
    changes = st.dictionaries(at, st.sampled_from(b"\0\xff\n\r\",;'(-e9") | st.integers(0, 255), max_size=4)
    return st.builds(
        lambda changes, end: bytes(changes.get(at, byte) for at, byte in enumerate(raw))[:end], changes, st.none() | at
    )


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


NPZ = written(lambda file: np.savez(file, x=np.arange(80.0).reshape(40, 2), y=np.arange(40) % 2))
CSV = ("a,b,label\n" + "".join(f"{row * 7 % 41 / 4},{'uvw'[row % 3]},{row % 2}\n" for row in range(40))).encode()
IDX = bytes([0, 0, 8, 3]) + struct.pack(">3I", 4, 3, 3) + bytes(range(36))


TABLES = {"npz": NPZ, "csv": CSV, "parquet": written(pd.read_csv(io.BytesIO(CSV)).to_parquet)}


@pytest.mark.parametrize("suffix", TABLES)
@settings(max_examples=settings().max_examples // 2)
@given(draws=st.data())
def test_a_damaged_dataset_loads_or_is_refused(folder, suffix, draws):
    name = f"data.{suffix}"
    (folder / name).write_bytes(draws.draw(damaged(TABLES[suffix])))
    with capped():
        task = load_task(DataOptions.of(dataset=folder / name))
        assert task.train.x.shape[1:] == task.info.input_shape and np.isfinite(task.train.x).all()


@given(raw=damaged(IDX) | damaged(gzip.compress(IDX, mtime=0)))
def test_a_damaged_idx_file_loads_or_is_refused(folder, raw):
    (folder / "images").write_bytes(raw)
    with capped():
        assert read_idx(folder / "images", 3).ndim == 3


PIXELS = np.arange(3072, dtype=np.uint8).reshape(1, -1)
BATCH = pickle.dumps({"data": PIXELS, "labels": [3]}, protocol=3)


@example(raw=BATCH[:10] + b"\xff" + BATCH[11:])
@given(raw=damaged(BATCH))
def test_a_damaged_cifar_batch_loads_or_is_refused(folder, raw):
    (folder / "batch").write_bytes(raw)
    with capped():
        assert read_cifar_pickle(folder / "batch", "labels")[0].shape[1:] == (3, 32, 32)


@pytest.fixture(scope="module")
def digits():
    return load_task(DataOptions.of()).info


@pytest.mark.parametrize("form", ["png", "jpeg", "gif", "tiff", "bmp"])
@given(draws=st.data())
def test_a_damaged_image_loads_or_is_refused(digits, folder, form, draws):
    raw = written(lambda file: Image.fromarray(PIXELS.reshape(32, 32, 3)).save(file, form))
    (folder / f"image.{form}").write_bytes(draws.draw(damaged(raw)))
    with capped():
        assert prepare_inputs(digits, folder / f"image.{form}").x.shape == (1, 1, 8, 8)


WEIGHTS = {"weight": torch.ones(3, 4)}
CHECKPOINTS = {"safetensors": safetensors.torch.save(WEIGHTS), "pt": written(lambda file: torch.save(WEIGHTS, file))}


@pytest.mark.parametrize("suffix", CHECKPOINTS)
@given(draws=st.data())
def test_damaged_weights_load_or_are_refused(folder, suffix, draws):
    (folder / f"weights.{suffix}").write_bytes(draws.draw(damaged(CHECKPOINTS[suffix])))
    with capped():
        assert all(map(torch.is_tensor, read_weights(folder / f"weights.{suffix}").values()))
