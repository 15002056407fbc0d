"""conv-filters from training to verification, and compress-filters."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import pacbound
from pacbound.analysis.api import analyze, compress_filters
from pacbound.analysis.records import Compression
from pacbound.certified import write_weights
from pacbound.format.certificate import DatasetInfo
from pacbound.format.layers import filters
from pacbound.format.layers.basic import compressed_layers
from pacbound.format.layers.convolutions import survey
from pacbound.format.messages import Opening, decode
from pacbound.format.messages.bits import MessageError
from pacbound.format.messages.codebooks import Grid, Quantized
from pacbound.format.messages.in_subspace import Header
from pacbound.format.models import MODELS
from pacbound.format.models.initial import initialise
from pacbound.format.models.network import Network
from pacbound.format.priors.base import Seeded
from pacbound.format.priors.weights import weights_of
from pacbound.format.projectors import conv_filters
from pacbound.format.projectors.subspace import classifier_at, network_of
from pacbound.format.support.errors import InputError
from pacbound.training.encoding import encode
from pacbound.training.subspace import TrainableSubspace

INFO = DatasetInfo(
    name="x", sha256="0" * 64, input_shape=(1, 12, 12), input_dtype="uint8", classes=("a", "b", "c"), majority_error=0.6
)
MODEL = """
from torch import nn

def small():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(200, 3)
    )
"""


def small():
    exec(MODEL, names := {})
    return names["small"]()


def declared(build=small):
    prior = Seeded(INFO)
    prior.network = lambda header: Network(initialise(build(), header.seed))
    return prior


def header(k=2, p=3, dim=100, seed=0):
    return Header(
        "declared", "conv-filters", dim, seed, dict.fromkeys(MODELS.kinds["declared"].options, 0) | {"k": k, "p": p}
    )


def classifier(header, prior=None):
    return classifier_at(header, prior or declared(), Quantized(Grid(1), np.arange(header.dim) % 3).coordinates)


@pytest.fixture(scope="module")
def certified(bars):
    options = {"epsilon": 1.5, "dim": 130, "epochs": 12, "quantizer": "kmeans", "levels": 5, "quant_epochs": 2}
    return pacbound.compute(
        small, bars(), projector="conv-filters", rate_weight=0, effort="quick", device="cpu", **options
    )


def test_a_certificate_verifies_and_has_a_filter_for_each_location(certified, bars):
    assert certified.train_error < 0.2
    assert (certified.projector, certified.model_options["k"], certified.model_options["p"]) == ("conv-filters", 3, 3)
    assert pacbound.verify(certified, bars(), model=small, device="cpu")
    (layer,) = compressed_layers(certified.classifier)
    assert (layer.k, layer.p, layer.filter_shape.numel()) == (27, 3, 288)
    assert len(torch.cat(list(layer.filters())).unique(dim=0)) == 25


def test_an_exported_classifier_agrees(certified, bars, tmp_path):
    certified.export(tmp_path / "model.pt2")
    x = certified.prepare(bars(7)[0])
    torch.testing.assert_close(torch.export.load(tmp_path / "model.pt2").module()(x), certified.classifier(x))


def test_the_other_commands_take_such_a_certificate(certified, bars):
    analysis = analyze(certified, bars(), model=small, examples=30, sign_draws=1, device="cpu")
    assert [(layer.name, layer.overlap) for layer in analysis.sensitivity.trained.layers] == [
        ("0", 4),
        ("2", 9),
        ("5", 1),
    ]
    assert compress_filters(certified, bars(), model=small).results[0].left_alone["2"] == "it is compressed already"


def test_the_classifier_follows_from_the_message_alone():
    x = torch.from_numpy(np.linspace(0, 1, 144, dtype=np.float32).reshape(1, 1, 12, 12))
    message = encode(Opening(), header(), Quantized(Grid(1), np.arange(100) % 3))
    logits = decode(message).classifier(declared())(x)
    torch.manual_seed(123)
    assert torch.equal(classifier(header())(x), logits)
    for other in (header(k=3), header(p=2), header(seed=1)):
        assert not torch.allclose(classifier(other)(x), logits)


def test_the_draws_are_pinned():
    layer = filters.CompressedConv2d(nn.Conv2d(2, 2, 2), (2, 3), k=2, p=2, seed=5, name="0")
    layer.stored.data = torch.arange(4.0)
    assert next(layer.filters())[:, 0, 0, 0].flatten().tolist() == pytest.approx(
        [-3.5467, -5.1519, 3.0851, 0.2345], abs=1e-4
    )


def test_training_sees_the_classifier_that_is_certified():
    subspace = TrainableSubspace(header(), declared()).for_training()
    z, x = torch.randn(100), torch.rand(4, 1, 12, 12)
    torch.testing.assert_close(subspace(z, x), subspace.body_at(z)(x))
    torch.testing.assert_close(subspace(0 * z, x), declared().network(header()).body(x))


def test_capacity_names_dimensions_that_work():
    network, projector = network_of(header(), declared())
    dims = projector.dimensions(network.body)
    assert (dims[0], dims[-1]) == (118, 24 + 54 + 4 + 8 + 603)
    assert [len(compressed_layers(classifier(header(dim=d)))) for d in (dims[0], dims[-1])] == [2, 2]
    with pytest.raises(InputError, match=r"--dim 78 is too small.*at least 79"):
        classifier(header(dim=78))


def wide():
    return nn.Sequential(nn.Conv2d(1, 400, 1), nn.Conv2d(400, 400, 1), nn.Flatten())


@pytest.mark.parametrize(
    ("k", "p", "build", "complaint"),
    [
        (0, 3, small, "at least 1"),
        (3, 0, small, "at least 1"),
        (10**15, 10**15, small, "can compress no layer"),
        (100_000, 1, wide, "over its limit"),
        (2, 3, lambda: nn.Sequential(nn.Flatten(), nn.Linear(144, 3)), "this model has none"),
    ],
)
def test_absurd_headers_are_refused_before_any_filter_is_made(k, p, build, complaint, monkeypatch):
    monkeypatch.setattr(conv_filters, "CompressedConv2d", type("Unbuildable", (), {}))
    with pytest.raises(MessageError, match=complaint):
        classifier(header(k, p), declared(build))


@pytest.mark.parametrize("mirror, upright", [(0, 0), (2, 1)])
def test_the_built_in_cnn_has_a_layer_to_compress_at_the_defaults(mirror, upright):
    k, p = filters.sizes(0.8, 0.1)
    options = {"k": k, "p": p, "mirror": mirror, "upright": upright}
    assert compressed_layers(network_of(Header("cnn", "conv-filters", 1, 0, options), Seeded(INFO))[0].body)


def test_the_survey_says_why_a_layer_cannot_be_taken():
    class Doubled(nn.Conv2d):
        def forward(self, x):
            return 2 * super().forward(x)

    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.fine, self.twice, self.unused, self.tied, self.twin = (nn.Conv2d(2, 2, 3) for _ in range(5))
            self.own, self.twin.weight = Doubled(2, 2, 1), self.tied.weight

        def forward(self, x):
            return self.own(self.twin(self.tied(self.twice(self.twice(self.fine(input=x))))))

    sites, left = survey(Odd(), torch.zeros(1, 2, 12, 13))
    assert [(site.name, site.input_size, site.locations) for site in sites] == [("fine", (12, 13), 110)]
    reasons = {
        "twice": "several sizes",
        "unused": "never called",
        "tied": "shares",
        "twin": "shares",
        "own": "subclass",
    }
    assert left.keys() == reasons.keys()
    assert all(reason in left[name] for name, reason in reasons.items())


def test_compress_filters_reports_each_layer_and_leaves_the_model_alone(bars):
    torch.manual_seed(0)
    model, (x, y) = small(), bars(200)
    before = weights_of(model)
    result = compress_filters(model=model, dataset=(x, y), epsilon=[0.01, 1, 3], classes=["0", "1", "2"], device="cpu")
    nothing, fine, coarse = result.results
    assert not nothing.layers
    assert nothing.errors == result.errors
    assert result.errors.train == (model(torch.tensor(x) / 255).argmax(1).numpy() != y).mean()
    (layer,) = fine.layers
    assert (layer.name, layer.k, layer.p, layer.parameters_before, layer.parameters_after) == ("2", 48, 3, 296, 152)
    assert fine.parameters == result.parameters - 144
    assert fine.left_alone == {"0": "kp = 66 is no less than its 36 weights", "5": "it is a Linear, not a Conv2d"}
    assert layer.output_error < coarse.layers[1].output_error
    assert layer.readout_error < 1
    assert all(torch.equal(value, before[name]) for name, value in weights_of(model).items())

    given = model[:2](torch.tensor(x) / 255).detach()
    noise = filters.CompressedConv2d(model[2], (5, 5), 48, 3, name="2")(given) - model[2](given)
    signal = model[2](given) - model[2].bias[:, None, None]
    assert layer.output_error == pytest.approx((noise.norm() / signal.norm()).item(), rel=1e-4)


def test_compress_filters_on_the_command_line(pacbound_cli, bars, tmp_path):
    x, y = bars(100)
    np.savez(tmp_path / "bars.npz", x=x, y=y)
    (tmp_path / "net.py").write_text(MODEL)
    write_weights(weights_of(small()), tmp_path / "net.safetensors")
    command = ("compress-filters", "--model", "net.py:small", "--weights", "net.safetensors", "--dataset", "bars.npz")

    code, out, _ = pacbound_cli(*command, "--epsilon", "1,2", "--out", "filters.json")
    assert code == 0
    assert "Left 5 alone: it is a Linear" in out
    assert [each.epsilon for each in Compression.read(tmp_path / "filters.json").results] == [1, 2]
    assert json.loads(pacbound_cli(*command, "--json")[1])["certified"] is None
    for arguments, complaint in [
        ((*command, "--epsilon", "1,zero"), "--epsilon cannot be 'zero'"),
        ((*command, "--out", "net.safetensors"), "is an input of this command"),
        ((*command, "report.json"), "leave out --weights"),
        (command[:5], "name the network's data"),
        (command[:3], "--model with --weights"),
        (("compress-filters", "missing.json"), "Cannot read missing.json"),
    ]:
        code, _, error = pacbound_cli(*arguments)
        assert (code, complaint in error) == (2, True), error


def test_compress_filters_needs_a_convolution(bars):
    with pytest.raises(InputError, match="no trained Conv2d"):
        compress_filters(model=nn.Sequential(nn.Flatten(), nn.Linear(144, 3)), dataset=bars(50))
