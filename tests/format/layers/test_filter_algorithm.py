"""Algorithm 8 as a layer."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from pacbound.format.layers import filters
from pacbound.format.layers.filters import CompressedConv2d, compress_conv2d, overlap, sizes
from pacbound.format.projectors.buckets import Buckets
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def all_filters(layer):
    return torch.cat(list(layer.filters())).detach()


def test_k_and_p_follow_the_text():
    conv = nn.Conv2d(16, 32, 5, stride=2)
    layer = compress_conv2d(conv, (9, 9), epsilon=0.5, eta=0.1)
    assert (layer.k, layer.p) == (math.ceil(3**2 * math.log(10) ** 2 / 0.5**2), 3) == (191, 3)
    assert sum(p.numel() for p in layer.parameters()) == 191 * 3 + 32
    assert sizes(1, 0.1, 1, k_factor=10) == (54, 3)


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(5, 2, 1), (3, 2, 2), (3, 3, 2), ((2, 5), (1, 3), 1)])
def test_overlap_is_the_most_windows_that_read_a_pixel(kernel, stride, dilation):
    conv, x = nn.Conv2d(1, 1, kernel, stride, dilation=dilation), torch.ones(1, 1, 20, 20, requires_grad=True)
    nn.init.ones_(conv.weight)
    assert overlap(conv) == torch.autograd.grad(conv(x).sum(), x)[0].max()


def test_a_layer_that_would_not_shrink_is_left_as_it_is():
    conv = nn.Conv2d(1, 4, 3)
    assert compress_conv2d(conv, (8, 8), 1, 0.1) is conv
    with pytest.raises(InputError, match="do not compress"):
        CompressedConv2d(conv, (8, 8), k=12, p=3)
    with pytest.raises(InputError, match="eta strictly between"):
        compress_conv2d(conv, (8, 8), 1, 1)


def test_the_basis_is_orthonormal_and_pinned():
    basis = Buckets(23, 5, Stream(0, "test"))
    matrix, weights = basis(torch.eye(5)).T, torch.randn(23)
    torch.testing.assert_close(matrix.T @ matrix, torch.eye(5))
    torch.testing.assert_close(basis.project(weights), matrix.T @ weights)
    assert basis.picks[:8].tolist() == [8, 9, 3, 5, 6, 3, 7, 1]


def test_it_equals_the_texts_loop_given_the_same_draws():
    conv, k, p = nn.Conv2d(3, 4, 3, stride=2).double(), 5, 2
    layer, a = CompressedConv2d(conv, (7, 5), k, p, seed=3), conv.weight.detach()
    basis = layer.basis(torch.eye(k * p).double()).view(k * p, 4, 3, 3, 3).movedim(-1, 2)

    def project(m):
        return sum((b * m).sum() * b for b in basis)

    expected = []
    for draws in torch.cat(list(layer.draws())):
        z = []
        for g in draws:
            # A full Gaussian tensor whose coordinates in the subspace are the layer's draws.
            outside = torch.randn_like(a)
            m = outside - project(outside) + torch.tensordot(g, basis, 1)
            m = math.sqrt(a.numel() / (k * p)) * project(m)
            z.append((a * m).sum() * m)
        expected.append(sum(z) / k)
    assert len(expected) == 3 * 2
    torch.testing.assert_close(all_filters(layer), torch.stack(expected), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "geometry",
    [
        {"kernel_size": 3},
        {"kernel_size": (2, 4), "stride": (2, 1), "padding": (1, 2), "bias": False},
        {"kernel_size": 3, "dilation": (2, 3), "stride": 2, "padding": 1, "groups": 2},
        {"kernel_size": (4, 3), "padding": "same", "padding_mode": "reflect", "groups": 4},
        {"kernel_size": 3, "padding": 2, "padding_mode": "circular"},
        {"kernel_size": 1, "padding": 1, "padding_mode": "replicate"},
    ],
)
def test_each_location_is_the_convolution_with_its_own_filter(geometry, monkeypatch):
    monkeypatch.setattr(filters, "_CHUNK", 4000)
    conv, x = nn.Conv2d(4, 8, **geometry), torch.randn(3, 4, 8, 9)
    layer = CompressedConv2d(conv, (8, 9), k=4, p=2)
    own = all_filters(layer)
    expected = [conv._conv_forward(x, weight, conv.bias).flatten(2)[:, :, i] for i, weight in enumerate(own)]
    torch.testing.assert_close(layer(x), torch.stack(expected, dim=2).view_as(conv(x)), rtol=1e-4, atol=1e-4)
    assert len(own.unique(dim=0)) == len(own)
    torch.testing.assert_close(CompressedConv2d(conv, (8, 9), 4, 2, as_update=True)(x), conv(x))


def test_it_is_unbiased():
    conv, count = nn.Conv2d(2, 2, 2), 600
    samples = torch.stack([all_filters(CompressedConv2d(conv, (4, 4), 3, 2, seed)).mean(0) for seed in range(count)])
    standard_error = samples.std(dim=0) / math.sqrt(count)
    assert ((samples.mean(dim=0) - conv.weight).abs() < 4 * standard_error).all()
    assert standard_error.norm() < 0.08 * conv.weight.norm()


@pytest.mark.parametrize("structured", [False, True])
def test_the_error_of_an_inner_product_falls_as_one_over_root_k(structured):
    conv, ks = nn.Conv2d(16, 16, 3), [4, 16, 64]
    if structured:
        nn.init.ones_(conv.weight)
    a = conv.weight.detach()
    u = a.flatten() / a.norm() if structured else functional.normalize(torch.randn(a.numel()), dim=0)

    def error(k):
        noise = [(all_filters(CompressedConv2d(conv, (3, 4), k, 2, seed)) - a).flatten(1) @ u for seed in range(120)]
        return float(torch.cat(noise).square().mean().sqrt() / a.norm())

    errors = [error(k) for k in ks]
    assert np.polyfit(np.log(ks), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.1)
    assert all(value < 2.5 / math.sqrt(k) for k, value in zip(ks, errors, strict=True))


def test_a_well_spread_readout_gets_less_noise_than_from_one_shared_filter():
    conv, x, readout = nn.Conv2d(6, 6, 3, bias=False), torch.rand(1, 6, 10, 10), torch.randn(6, 1, 1)
    local, shared = [], []
    with torch.no_grad():
        for seed in range(150):
            layer = CompressedConv2d(conv, (10, 10), 4, 8, seed).fix()
            local.append(((layer(x) - conv(x)) * readout).sum())
            shared.append(((functional.conv2d(x, all_filters(layer)[0]) - conv(x)) * readout).sum())
    # The subspace's share of the variance is common to all locations: 1/p against 1 + 1/p.
    assert torch.stack(local).square().mean() < 0.25 * torch.stack(shared).square().mean()


def test_stored_numbers_and_the_seed_give_the_layer_back():
    first, x = CompressedConv2d(nn.Conv2d(4, 8, 3, bias=False), (6, 6), 5, 3, seed=7), torch.randn(5, 4, 6, 6)
    same, other = (CompressedConv2d(nn.Conv2d(4, 8, 3, bias=False), (6, 6), 5, 3, seed) for seed in (7, 8))
    same.stored = other.stored = first.stored
    assert torch.equal(same(x), first(x))
    assert not torch.allclose(other(x), first(x))


def test_chunks_modes_copies_and_batches_change_no_output(monkeypatch):
    layer, x = CompressedConv2d(nn.Conv2d(4, 8, 3), (6, 6), 5, 3), torch.randn(5, 4, 6, 6)
    expected = layer(x)
    monkeypatch.setattr(filters, "_CHUNK", 200)
    assert len(list(layer.draws())) == 8
    for variant in (layer, copy.deepcopy(layer).keep_draws(), copy.deepcopy(copy.deepcopy(layer).fix())):
        torch.testing.assert_close(variant(x), expected)
        torch.testing.assert_close(variant(x[2]), expected[2])
    with pytest.raises(InputError, match=r"drawn for inputs of shape \(4, 6, 6\)"):
        layer(torch.randn(1, 4, 4, 9))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_trains_under_autocast(device):
    layer, x = CompressedConv2d(nn.Conv2d(4, 8, 3), (6, 6), 5, 3), torch.randn(5, 4, 6, 6)
    (expected,) = torch.autograd.grad(layer(x).square().sum(), layer.stored)
    layer = layer.to(device).keep_draws()
    with torch.autocast(device, torch.bfloat16):
        output = layer(x.to(device))
    (gradient,) = torch.autograd.grad(output.float().square().sum(), layer.stored)
    assert output.dtype == torch.bfloat16
    assert (gradient.cpu() - expected).norm() < 0.03 * expected.norm()


@pytest.mark.gpu
def test_a_gpu_draws_the_same_filters():
    conv = nn.Conv2d(16, 16, 3, padding=1)
    on_cpu, on_gpu = (compress_conv2d(copy.deepcopy(conv).to(where), (8, 8), 1, 0.1) for where in ("cpu", "cuda"))
    torch.testing.assert_close(all_filters(on_gpu).cpu(), all_filters(on_cpu), rtol=1e-3, atol=1e-3)


LARGE = """
import resource, sys, torch
from pacbound.format.layers.filters import CompressedConv2d
layer = CompressedConv2d(torch.nn.Conv2d(256, 256, 3, padding=1), (14, 14), k=500, p=4).fix()
with torch.no_grad():
    assert layer(torch.randn(128, 256, 14, 14)).isfinite().all()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@pytest.mark.slow
def test_a_large_layer_needs_under_two_gigabytes(new_python):
    # A process inherits its parent's peak memory, so a small one comes in between.
    launch = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"
    assert int(new_python(launch, LARGE)) < 2e9
