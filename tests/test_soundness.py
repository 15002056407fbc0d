"""The soundness audit: nothing but the message carries data into a classifier."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import pacbound
from pacbound.certified import write_weights
from pacbound.datasets import load_task
from pacbound.format.models.scattering import shared_stem
from pacbound.format.names import BUILT_IN
from pacbound.format.priors.architecture import Architecture
from pacbound.format.priors.ordinary import architecture
from pacbound.format.priors.weights import weights_of
from pacbound.format.support.errors import InputError
from pacbound.priors.making import architecture_of
from pacbound.settings import DataOptions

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
    write_weights(weights_of(architecture("mlp", load_task(DataOptions.of(dataset=(x, y))).info, 5)), weights)
    transfer = {"model": "mlp", "prior_weights": weights, "pretrained_on": "a seed"}
    cases = {
        **{name: {"model": name, **small} for name in BUILT_IN if name != "additive"},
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
    stem = architecture("scattering", data)[0]
    before, teacher = weights_of(stem), weights_of(architecture("scattering", data))
    write_weights(teacher | {"0.directions": -teacher["0.directions"]}, folder / "teacher.safetensors")
    try:
        options = {"model_options": "size=1", "teacher": folder / "teacher.safetensors"}
        certified = pacbound.compute("scattering", noise(40), dim=2, **options, **BRIEF)
        assert torch.equal(certified.classifier.stem.directions, before["directions"])
    finally:
        shared_stem(data.input_shape, 1, 0, 0).load_state_dict(before)


class Columns(nn.Module):
    def __init__(self, first):
        super().__init__()
        self.first, self.last = first, nn.Linear(4, 2)

    def forward(self, x):
        return self.last(x.flatten(1)[:, self.first : self.first + 4])


def leaky(slope):
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 4), nn.LeakyReLU(slope), nn.Linear(4, 2))


class Recurrent(nn.Module):
    def __init__(self, part):
        super().__init__()
        self.part, self.lstm = part, nn.LSTM(12, 2, batch_first=True)

    def forward(self, x):
        return self.lstm(x[:, 0])[1][self.part][-1]


@pytest.mark.parametrize(
    "make, one, other", [(Columns, 0, 8), (leaky, 0.01, 0.9), (leaky, *np.float32([0.1, 0.2])), (Recurrent, 0, 1)]
)
def test_models_that_compute_different_things_are_different_priors(make, one, other):
    data = load_task(DataOptions.of(dataset=noise(40))).info
    first, again, second = (architecture_of(Architecture(data, make(value))) for value in (one, one, other))
    assert first == again != second


class Written(nn.Module):
    def __init__(self, between=torch.relu, gain="scale"):
        super().__init__()
        self.first, self.last, self.between, self.gain = nn.Linear(144, 4), nn.Linear(8, 3), between, gain
        self.register_parameter(gain, nn.Parameter(torch.ones(4)))

    def forward(self, x):
        h = self.first(x.flatten(1)) * getattr(self, self.gain)
        return self.last(self.between(torch.cat([h, -h], dim=1)))


@pytest.fixture(scope="module")
def written(bars, folder):
    pacbound.compute(Written(lambda h: h.clamp(min=0)), bars(100), dim=30, out=folder / "written.json", **BRIEF)
    return folder / "written.json"


@pytest.mark.parametrize(
    "other", [Written(lambda h: h.clamp(max=0)), Written(lambda h: h.clamp(min=0), gain="s")], ids=["keyword", "name"]
)
def test_a_model_of_the_same_shapes_that_computes_something_else_is_not_the_certified_one(bars, written, other):
    with pytest.raises(InputError, match="computes something else"):
        pacbound.load(written, model=other)
    assert "computes something else" in pacbound.verify(written, bars(100), model=other).problems[0]
    data = pacbound.Certificate.read(written).dataset
    certified = Written(lambda h: h.clamp(min=0))
    assert architecture_of(Architecture(data, other)) != architecture_of(Architecture(data, certified))


def test_a_model_that_is_only_written_differently_verifies(bars, written):
    assert pacbound.verify(written, bars(100), model=Written(nn.ReLU()))
    unpinned = pacbound.Certificate.read(written).model_copy(update={"probe_outputs": None})
    assert not pacbound.verify(unpinned, bars(100), model=Written(nn.ReLU()))


def test_a_deployed_model_errs_when_it_chooses_a_class_that_the_data_lacks():
    x = np.random.default_rng(0).normal(size=(500, 3)).astype("float32")
    y, deployed = x[:, :2].argmax(axis=1), nn.Linear(3, 3)
    deployed.load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})
    certified = pacbound.compute(deployed, (x, y), pretrained_on="other data", tune="none")
    assert certified.train_errors == (x.argmax(axis=1) != y).sum() > 100
    assert ((certified.predict(x).classes == "(other)") == (x.argmax(axis=1) == 2)).all()


def test_weights_that_would_be_another_classifier_alone_are_not_exported(tmp_path):
    certified = pacbound.compute(nn.Sequential(nn.Flatten(), nn.Linear(144, 10)), noise(40), dim=2, **BRIEF)
    with pytest.raises(InputError, match="more outputs than the data has classes"):
        certified.export(tmp_path / "m.safetensors")


def test_no_bound_on_each_class_is_given_when_a_class_is_missing_from_the_list():
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = np.select([x[:, 0] > 2.2, x[:, 0] > 0.8], ["fraud", "odd"], "usual")
    assert pacbound.compute("linear", (x, y), classes=["usual", "odd"], **BRIEF).class_bounds is None
    assert pacbound.compute("linear", (x, y), classes=["usual", "odd", "fraud"], **BRIEF).class_bounds.bounds[2] > 0.9


def test_equal_rows_of_different_groups_are_not_dropped_as_copies():
    values = np.where(np.arange(400) % 5, np.arange(400) / 7, 0)
    patients = pd.DataFrame({"patient": np.arange(400), "x": values, "label": (values > 30).astype(int)})
    task = load_task(DataOptions.of(dataset=pd.concat([patients, patients]), group="patient", duplicates="drop"))
    assert len(task.train) == 400 - 30 and task.info.repeats > 60


def test_a_table_is_read_alike_in_every_time_zone(tmp_path, new_python, monkeypatch):
    days = pd.to_datetime(["2020-01-01", "2020-01-02"] * 100, utc=True)
    pd.DataFrame({"day": days, "x": np.arange(200) / 7, "label": [0, 1] * 100}).to_parquet(tmp_path / "t.parquet")
    here = load_task(DataOptions.of(dataset=tmp_path / "t.parquet")).info
    monkeypatch.setenv("TZ", "Asia/Kathmandu")
    code = "import sys; from pacbound.datasets import *; print(load_task(DataOptions(dataset=sys.argv[1])).info)"
    assert here.input_shape == (3,) and new_python(code, tmp_path / "t.parquet").strip() == str(here)


def test_pixels_are_not_given_to_a_classifier_of_floats():
    x, y = noise(100)
    with pytest.raises(InputError, match="8-bit pixels"):
        pacbound.compute("linear", (x / 255, y), **BRIEF).predict(x)


class Tokens(nn.Module):
    def __init__(self, fold):
        super().__init__()
        self.fold, self.table = fold, nn.EmbeddingBag(10, 2)

    def forward(self, x):
        return self.table(self.fold(x).long())


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_the_made_up_inputs_reach_large_values_and_may_be_refused(tmp_path, dtype):
    x = np.random.default_rng(0).integers(20, size=(200, 6)).astype(dtype)
    # As floats, some of the made-up inputs are negative, which this model cannot take.
    model, options = Tokens(lambda x: x.clamp(max=9)), {"pretrained_on": "nothing", "tune": "none"}
    certified = pacbound.compute(model, (x, np.arange(200) % 2), out=tmp_path / "r.json", **options)
    assert (None in certified.probe_outputs) == (dtype == "float32")
    assert pacbound.load(tmp_path / "r.json", model=model).bound == certified.bound
    with pytest.raises(InputError, match="computes something else"):
        pacbound.load(tmp_path / "r.json", model=Tokens(lambda x: x % 10))


def test_a_deployed_model_is_not_certified_on_inputs_that_were_scaled_for_it():
    frame = pd.DataFrame({"a": np.arange(100) / 7, "b": np.arange(100) % 9, "label": np.arange(100) % 2})
    with pytest.raises(InputError, match="would be scaled or resized"):
        pacbound.compute(nn.Linear(2, 2), frame, pretrained_on="nothing", tune="none")
