"""The soundness audit: nothing but the message carries data into a classifier, and bad input is refused in words."""

import contextlib
import gzip
import io
import itertools
import json
import struct

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

import pacbound
from pacbound.config import with_config
from pacbound.core import bits, bounds
from pacbound.data.formats import read_idx
from pacbound.data.loading import load_task
from pacbound.errors import InputError, PacboundError
from pacbound.models import ordinary, priors, scattering
from pacbound.models.weights import weights_of, write_weights
from pacbound.reporting import wording
from pacbound.settings import DataOptions, Settings

BRIEF = {"effort": "quick", "epochs": 1, "quant_epochs": 1}
OWN_MODEL = """
from torch import nn

def build(input_shape, num_classes):
    return nn.Sequential(nn.Conv2d(1, 16, 5, 2), nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(256, num_classes))
"""
REBUILD = """
import json, pathlib, sys
import numpy as np, pacbound

folder = pathlib.Path(sys.argv[1])
pacbound.compute("scattering", folder / "other.npz", effort="quick", dim=8)
for name, given in json.loads(sys.argv[2]).items():
    certified = pacbound.load(folder / f"{name}.json", **given)
    np.save(folder / f"{name}.npy", certified.classifier(certified.prepare(folder / f"{name}.npz")))
"""


def noise(n, seed=0):
    """Images with labels that are coin flips, so every classifier's risk is one half."""
    generator = np.random.default_rng(seed)
    return generator.integers(0, 256, (n, 1, 12, 12), dtype=np.uint8), generator.integers(2, size=n)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "net.py").write_text(OWN_MODEL)
    return folder


def test_a_new_process_with_other_data_rebuilds_every_kind_of_classifier(bars, folder, new_python):
    np.savez(folder / "other.npz", **dict(zip("xy", bars(48, seed=1), strict=True)))
    x, y = bars(48)
    own, small = f"{folder}/net.py:build", {"dim": 8, "levels": 3}
    split = {"prior_fraction": 0.5, "prior_epochs": 1}
    weights = folder / "pretrained.safetensors"
    write_weights(weights_of(ordinary.ordinary("mlp", load_task(DataOptions.of(dataset=(x, y))).info, 5)), weights)
    transfer = {"model": "mlp", "prior_weights": weights, "pretrained_on": "a seed"}
    cases = {
        **{name: {"model": name, **small} for name in priors.BUILT_IN if name != "additive"},
        **{name: {"model": "mlp", "projector": name, **small} for name in ("kron-sum", "dense")},
        "conv-filters": {"model": own, "projector": "conv-filters", "epsilon": 10, "levels": 3},
        "mirrored": {"model": "scattering", "model_options": "mirror=1,upright=1", "dim": 8, "seed": 3},
        "own": {"model": own, **small},
        **{f"tune-{tune}": {**transfer, "tune": tune, **small} for tune in ("none", "head", "all")},
        "split": {"model": own, **split, **small},
        "bottleneck": {"model": "linear", "bottleneck": (2, 2), "dataset": bars(256), **split},
        "additive": {"model": "additive", "dataset": (x.reshape(len(x), -1), y), "dim": 8},
    }
    expected = {}
    for name, options in cases.items():
        certified = pacbound.compute(**{"dataset": (x, y), **BRIEF, **options}, out=folder / f"{name}.json")
        new = bars(8, seed=2)[0].reshape(8, *certified.dataset.input_shape)
        np.savez(folder / f"{name}.npz", x=new)
        expected[name] = certified.classifier(certified.prepare(new)).numpy()
    again = {
        name: {key: str(value) for key, value in options.items() if key in ("model", "prior_weights")}
        for name, options in cases.items()
    }
    new_python(REBUILD, folder, json.dumps(again))
    for name, logits in expected.items():
        tolerance = 1e-4 * abs(logits).max()
        np.testing.assert_allclose(np.load(folder / f"{name}.npy"), logits, rtol=0, atol=tolerance, err_msg=name)


def pairwise(axes):
    """A few rows, chosen greedily, among which every two values of different axes meet."""
    rows = list(itertools.product(*(range(len(axis)) for axis in axes)))
    pairs = {row: set(itertools.combinations(enumerate(row), 2)) for row in rows}
    missing = set().union(*pairs.values())
    while missing:
        best = max(rows, key=lambda row: len(pairs[row] & missing))
        missing -= pairs[best]
        yield {name: value for axis, at in zip(axes, best, strict=True) for name, value in axis[at].items()}


AXES = [
    [{"model": "linear"}, {"model": "mlp"}, {"model": "own"}],
    [{"projector": name} for name in ("kron-product", "kron-sum", "dense")],
    [{"quantizer": "lattice"}, {"quantizer": "kmeans", "levels": 3}, {"quantizer": "uniform", "levels": 5}],
    [{}, {"prior_fraction": 0.5, "prior_epochs": 1}, {"prior_fraction": 0.7, "prior_epochs": 1, "tune": "all"}],
    [{}, {"train_size": 280, "duplicates": "drop"}, {"shuffle_labels": True, "shuffle_pixels": True}],
    [{}, {"teacher": "memoriser", "rate_weight": 0}],
    [{}, {"classes": "1,0", "seed": 7}],
]


class Projected(nn.Module):
    """A layer over a fixed projection that is held in NumPy arrays, as a fitted PCA or LDA would be."""

    def __init__(self, layer):
        super().__init__()
        self.matrix, self.offset = layer.weight.detach().numpy().copy(), layer.bias.detach().numpy().copy()
        self.last = nn.Linear(2, 2)

    def forward(self, x):
        return self.last(x.flatten(1) @ torch.as_tensor(self.matrix).T + torch.as_tensor(self.offset))


def memoriser(x, y):
    """A linear network that fits these labels by least squares."""
    design = np.hstack([x.reshape(len(x), -1) / 255, np.ones((len(x), 1))])
    solution = torch.from_numpy(np.linalg.lstsq(design, 2 * np.eye(2)[y] - 1)[0].T).float()
    network = nn.Sequential(nn.Flatten(), nn.Linear(design.shape[1] - 1, 2))
    network[1].load_state_dict({"weight": solution[:, :-1], "bias": solution[:, -1]})
    return network.eval()


@pytest.mark.parametrize("options", list(pairwise(AXES)), ids=lambda options: "-".join(map(str, options.values())))
def test_random_labels_give_no_bound_below_chance_under_any_two_options(options):
    x, y = noise(320)
    trained = memoriser(x, y)
    options = {name: trained if value in ("own", "memoriser") else value for name, value in options.items()}
    # A head over a linear prior sees only its two logits.
    dim = 3 if options["model"] == "linear" and "prior_fraction" in options else 16
    assert pacbound.compute(dataset=(x, y), dim=dim, delta=0.001, **BRIEF, **options).bound >= 0.5


def quantized(network):
    """Packed weights are neither parameters nor buffers."""
    return nn.Sequential(torch.ao.quantization.quantize_dynamic(network, {nn.Linear}, torch.float16), nn.Linear(2, 2))


class Branching(nn.Module):
    """Uses its tensors only on images that have a white pixel."""

    def __init__(self, network):
        super().__init__()
        self.matrix, self.offset = (parameter.detach().clone() for parameter in network.parameters())
        self.last = nn.Linear(2, 2)

    def forward(self, x):
        x = x.flatten(1)
        return self.last(x @ self.matrix.T + self.offset if x.max() == 1 else x[:, :2])


def hooked(network):
    outer = nn.Sequential(nn.Flatten(), nn.Linear(144, 2))
    outer.register_forward_hook(lambda _, inputs, output: output + network(inputs[0]))
    return outer


def parametrized(how):
    return lambda network: nn.Sequential(nn.Flatten(), how(network[1]))


CARRIERS = {
    "numpy": lambda network: Projected(network[1]),
    "quantized": quantized,
    "branch": Branching,
    "hook": hooked,
    **{
        name: parametrized(getattr(nn.utils.parametrizations, name))
        for name in ("weight_norm", "spectral_norm", "orthogonal")
    },
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("carrier", CARRIERS)
def test_what_a_model_has_memorised_is_wiped_or_refused(carrier):
    x, y = noise(140)
    x[:, 0, 0, 0] = 255
    model = CARRIERS[carrier](memoriser(x, y))
    try:
        certified = pacbound.compute(model, (x, y), dim=4, levels=2, effort="quick", epochs=20, quant_epochs=1, lr=0.5)
    except InputError:
        return
    assert certified.bound >= 0.5


def test_a_teachers_weights_leave_the_built_in_stem_alone(folder):
    data = load_task(DataOptions.of(dataset=noise(40))).info
    stem = ordinary.ordinary("scattering", data)[0]
    before, teacher = weights_of(stem), weights_of(ordinary.ordinary("scattering", data))
    write_weights(teacher | {"0.directions": -teacher["0.directions"]}, folder / "teacher.safetensors")
    try:
        options = {"model_options": "size=1", "teacher": folder / "teacher.safetensors"}
        certified = pacbound.compute("scattering", noise(40), dim=2, **options, **BRIEF)
        assert torch.equal(certified.classifier.stem.directions, before["directions"])
    finally:
        scattering.scattering(data.input_shape, 1, 0, 0).load_state_dict(before)


class Columns(nn.Module):
    def __init__(self, first):
        super().__init__()
        self.first, self.last = first, nn.Linear(4, 2)

    def forward(self, x):
        return self.last(x.flatten(1)[:, self.first : self.first + 4])


def leaky(slope):
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 4), nn.LeakyReLU(slope), nn.Linear(4, 2))


@pytest.mark.parametrize("make, one, other", [(Columns, 0, 8), (leaky, 0.01, 0.9)])
def test_models_that_compute_different_things_are_different_priors(make, one, other):
    data = load_task(DataOptions.of(dataset=noise(40))).info
    assert priors.from_scratch(make(one), data).info != priors.from_scratch(make(other), data).info


# No size here is large, so that a missing limit fails as an exception and never fills the memory.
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
    with contextlib.suppress(PacboundError):
        if verdict := pacbound.verify(path, data):
            claim = verdict.certificate
            least = bounds.catoni(verdict.errors, claim.n, bounds.complexity(claim.message.bits, claim.delta))
            assert claim.bound >= least - 1e-9
    with contextlib.suppress(PacboundError):
        wording.as_html(pacbound.Certificate.read(path))
    with contextlib.suppress(PacboundError):
        pacbound.load(path).predict(data[0][:2])


@settings(max_examples=120)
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


@settings(max_examples=100)
@given(flips=st.sets(st.integers(0, 40), max_size=3), keep=st.integers(2, 60), tail=st.text("01", max_size=12))
def test_an_edited_message_gives_a_verdict_or_a_refusal(honest, folder, flips, keep, tail):
    data, report = honest
    message = bits.from_base64(report["message"]["base64"], report["message"]["bits"])
    message = "".join("10"[int(bit)] if at in flips else bit for at, bit in enumerate(message))[:keep] + tail
    fields = {"bits": len(message), "base64": bits.to_base64(message), "sha256": bits.checksum(message)}
    use(report | {"message": report["message"] | fields}, data, folder)


TOML_VALUES = st.sampled_from(
    [
        *("0", "-1", "2", "0.5", "nan", "inf", "1e999", "9" * 5000, "true", "1979-05-27", "''", "'x'", "'a=b,'", '"'),
        *('"\\u0000"', "'lattice'", "[]", "[1, 'a']", "[[4, 1]]", "{}", "{a = -1}", "[" * 2000),
    ]
)


@settings(max_examples=120)
@example(lines={"cls": "0"}, flags={})
@given(
    lines=st.dictionaries(st.sampled_from([*Settings.model_fields, "cls", "self", "a.b"]), TOML_VALUES, max_size=2),
    flags=st.sampled_from([{}, {"levels": 3}, {"step": 1.0}, {"model": "mlp"}]),
)
def test_any_config_gives_settings_or_a_refusal(folder, lines, flags):
    (folder / "config.toml").write_text("".join(f"{name} = {value}\n" for name, value in lines.items()))
    with contextlib.suppress(PacboundError):
        Settings.of(**with_config(folder / "config.toml", flags))


def damaged(raw):
    """The file with a few bytes changed, mostly near its start, and perhaps cut short."""
    at = st.integers(0, min(200, len(raw) - 1)) | st.integers(0, len(raw) - 1)
    changes = st.dictionaries(at, st.sampled_from(b"\0\xff\n\r\",;'(-e9") | st.integers(0, 255), max_size=4)
    return st.builds(
        lambda changes, end: bytes(changes.get(at, byte) for at, byte in enumerate(raw))[:end], changes, st.none() | at
    )


def npz_bytes():
    file = io.BytesIO()
    np.savez(file, x=np.arange(80.0).reshape(40, 2), y=np.arange(40) % 2)
    return file.getvalue()


CSV = ("a,b,label\n" + "".join(f"{row * 7 % 41 / 4},{'uvw'[row % 3]},{row % 2}\n" for row in range(40))).encode()
IDX = bytes([0, 0, 8, 3]) + struct.pack(">3I", 4, 3, 3) + bytes(range(36))


@pytest.mark.parametrize("name, raw", [("data.npz", npz_bytes()), ("data.csv", CSV)], ids=["npz", "csv"])
@settings(max_examples=40)
@given(draws=st.data())
def test_a_damaged_dataset_loads_or_is_refused(folder, name, raw, draws):
    (folder / name).write_bytes(draws.draw(damaged(raw)))
    with contextlib.suppress(PacboundError):
        task = load_task(DataOptions.of(dataset=folder / name))
        assert task.train.x.shape[1:] == task.info.input_shape and np.isfinite(task.train.x).all()


@given(raw=damaged(IDX) | damaged(gzip.compress(IDX, mtime=0)))
def test_a_damaged_idx_file_loads_or_is_refused(folder, raw):
    (folder / "images").write_bytes(raw)
    with contextlib.suppress(PacboundError):
        assert read_idx(folder / "images", 3).ndim == 3
