"""The quantities of section 6.1, against exact Jacobians of a tiny network."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from pacbound.analysis import cushions, theorem
from pacbound.analysis.chain import Chain
from pacbound.format.data.task import Examples
from pacbound.format.layers.standardize import Standardize
from pacbound.format.support.errors import InputError

CPU = torch.device("cpu")
# Where the weighted layers of `tiny` stand.
PLACES = (1, 4, 7)


def tiny(bias=True):
    torch.manual_seed(0)
    return nn.Sequential(
        Standardize(),
        nn.Conv2d(1, 3, 3, bias=bias),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(3, 6, 3, 2, 1, bias=bias),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(24, 3, bias=bias),
    ).requires_grad_(False)


def examples(count=6):
    return Examples(np.random.default_rng(0).random((count, 1, 8, 8), np.float32), np.arange(count) % 3)


def measure(network, count=6, probes=64, noise=0.1, device=CPU):
    data = examples(count)
    chain = Chain(network.to(device), torch.tensor(data.x, device=device))
    return chain, cushions.measure(chain, data, cushions.Sampling(probes, noise, 0.25, 0), device, "test")


def between(network, row, i, j):
    """x^i, the map M^ij and its Jacobian, as (outputs, *x^i's shape)."""
    source, part = (
        network[: PLACES[i] + 1](torch.tensor(examples().x[row : row + 1])),
        network[PLACES[i] + 1 : PLACES[j] + 1],
    )
    return source, part, torch.autograd.functional.jacobian(lambda x: part(x).flatten(), source)[:, 0]


@pytest.mark.parametrize("bias", [False, True])
def test_cushions_and_beta_equal_those_of_exact_jacobians(bias):
    network = tiny(bias)
    values = measure(network)[1]
    for row in range(3):
        for i in (0, 1):
            betas = []
            for j in range(i + 1, 3):
                source, part, jacobian = between(network, row, i, j)
                locations, x, matrix = source[0, 0].numel(), source.flatten(), jacobian.flatten(1)
                betas.append(math.sqrt(locations) * jacobian.square().sum(dim=(0, 1)).max().sqrt() / matrix.norm())
                if bias:
                    matrix = torch.cat([matrix, (part(source).flatten() - matrix @ x)[:, None]], dim=1)
                    x = functional.pad(x, (0, 1), value=1)
                cushion = math.sqrt(locations) * (matrix @ x).norm() / (matrix.norm() * x.norm())
                assert values["interlayer", i, j][row] == pytest.approx(float(cushion), rel=1e-4)
            assert values["beta", i][row] == pytest.approx(float(max(betas)), rel=1e-4)


def test_layer_cushion_and_contraction_follow_their_definitions():
    network, x = tiny(), torch.tensor(examples().x[:1])
    values, conv, given, output = measure(network)[1], network[4], network[:4](x), network[:5](x)
    norms = torch.cat([conv.weight.flatten(), conv.bias]).norm() * torch.cat([given.flatten(), torch.ones(4)]).norm()
    assert values["cushion", 1][0] == pytest.approx(float(output.norm() / norms), rel=1e-5)
    assert values["contraction", 1][0] == pytest.approx(float(output.norm() / output.relu().norm()), rel=1e-5)
    logits = network(x)[0]
    assert values["margin", 2][0] == pytest.approx(float(logits[0] - logits[1:].max()), rel=1e-5)


def test_a_sketch_is_near_the_exact_jacobian():
    exact, sketched = (measure(tiny(), 40, probes)[1] for probes in (64, 16))
    for key in (("interlayer", 0, 1), ("beta", 0)):
        ratios = sketched[key] / exact[key]
        assert 0 < np.abs(ratios - 1).max() < 0.4
        assert np.median(ratios) == pytest.approx(1, abs=0.06)


def test_smoothness_equals_that_of_exact_jacobians_under_the_same_noise(monkeypatch):
    network, noises, run = tiny(), [], Chain.run
    chain = measure(network)[0]

    def spy(self, x, changes):
        if 1 in changes:
            noises.append(changes[1](torch.zeros(())))
        return run(self, x, changes)

    monkeypatch.setattr(Chain, "run", spy)
    values = cushions.measure(chain, examples(), cushions.Sampling(4, 0.5, 0.25, 0), CPU, "test")
    assert len(noises) == 4
    for row in range(6):
        source, part, jacobian = between(network, row, 1, 2)
        rhos = []
        for e in (noise[row : row + 1] for noise in noises):
            assert float(e.norm() / source.norm()) == pytest.approx(0.5, rel=1e-4)
            departure = part(source + e) - part(source) - jacobian.flatten(1) @ e.flatten()
            rhos.append(float(e.norm() * part(source).norm() / (source.norm() * departure.norm())))
        assert values["smoothness", 1][row] == pytest.approx(min(rhos), rel=1e-3)


def test_a_linear_network_is_infinitely_smooth():
    values = measure(nn.Sequential(nn.Flatten(), nn.Linear(64, 5), nn.Linear(5, 3)).requires_grad_(False))[1]
    assert np.isinf(values["smoothness", 0]).all()


def test_the_terms_follow_from_the_reported_quantities():
    chain, values = measure(tiny(), 40)
    found = theorem.summarise(chain.layers, values, n=5000, zeta=0.1, gamma=0.05)
    assert found.margin_loss == (values["margin", 2] <= 0.05).mean()
    assert [layer.overlap for layer in found.layers] == [9, 4, 1]
    for term, case in ((found.theorem, "worst"), (found.corollary, "kept")):
        c = max(getattr(layer.activation_contraction, case) for layer in found.layers)
        beta = max(getattr(layer.beta, case) for layer in found.layers)
        total = 0
        for layer in found.layers:
            minimal = min([layer.shape[0] ** -0.5, *(getattr(s, case) for s in layer.interlayer_cushions.values())])
            assert getattr(layer.minimal_interlayer_cushion, case) == minimal
            total += beta**2 * layer.overlap / (getattr(layer.layer_cushion, case) * minimal) ** 2
        assert term.value == pytest.approx(math.sqrt(c**2 * 3**2 * term.largest_output**2 * total / (0.05**2 * 5000)))
    assert found.corollary.value < found.theorem.value
    assert found.corollary.total == pytest.approx(found.margin_loss + 0.1 + found.corollary.value)


def test_the_corollary_drops_one_set_of_examples_for_all_quantities():
    chain, values = measure(tiny(), 40)
    values["cushion", 0][3], values["cushion", 1][4], values["beta", 0][5] = 1e-9, 1e-8, 1e4
    first, second, _ = theorem.summarise(chain.layers, values, 40, 0.05, None).layers
    assert min(first.layer_cushion.kept, second.layer_cushion.kept) > 1e-3
    assert first.beta.kept == 1e4


class Written(nn.Module):
    """`tiny` with its own forward pass, its layers declared out of order, and `middle` after the second."""

    def __init__(self, middle=lambda self, given, output: output.relu_()):
        super().__init__()
        layers, self.middle = tiny(), middle
        self.last, self.second, self.first, self.read = layers[7], layers[4], layers[1], layers[0]

    def forward(self, x):
        given = functional.max_pool2d(self.first(self.read(x)), 2).relu_()
        hidden = self.middle(self, given, self.second(given)) if x.shape[1] == 1 else None
        return self.last(hidden.reshape(x.size(0), -1)).log_softmax(dim=1)


def test_a_hand_written_forward_pass_measures_the_same():
    (chain, written), (_, plain) = measure(Written()), measure(tiny())
    assert [layer.name for layer in chain.layers] == ["first", "second", "last"]
    for key, values in plain.items():
        np.testing.assert_allclose(written[key], values, rtol=1e-3)


def swapped(layer):
    network = tiny()
    network[5] = layer
    return network.eval()


@pytest.mark.parametrize(
    ("network", "complaint"),
    [
        (swapped(nn.BatchNorm2d(6)), r"'5' \(BatchNorm2d\): it normalises"),
        (swapped(nn.GroupNorm(2, 6, affine=False)), r"'5' \(GroupNorm\): its output does not scale"),
        (swapped(nn.GELU()), r"'5' \(GELU\): its output does not scale"),
        (swapped(nn.ConvTranspose2d(6, 6, 1)), r"'5' \(ConvTranspose2d\): it has weights of another kind"),
        (swapped(nn.Linear(2, 2)), r"'5' \(Linear\): its output has shape"),
        (Written(lambda self, given, output: output.tanh()), "'second'.*an operation after it"),
        (Written(lambda self, given, output: output + given.mean((1, 2, 3), True)), "'second'.*skip connection"),
        (Written(lambda self, given, output: output + self.second(given)), "'second'.*calls it 2 times"),
        (Written(lambda self, given, output: output.detach()), "'second'.*not simply passed on"),
    ],
)
def test_what_cannot_be_followed_is_named(network, complaint):
    with pytest.raises(InputError, match=complaint):
        measure(network.requires_grad_(False))


@pytest.mark.gpu
def test_a_gpu_measures_the_same():
    on_cpu, on_gpu = measure(tiny())[1], measure(tiny(), device=torch.device("cuda"))[1]
    for key in (key for key in on_cpu if key[0] != "smoothness"):
        np.testing.assert_allclose(on_gpu[key], on_cpu[key], rtol=1e-3)
