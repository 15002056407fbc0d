"""The tree code: its fixed values, its search, and what it gains."""

import itertools

import numpy as np
import pytest
import torch

import pacbound
from pacbound.format.messages import Opening, decode
from pacbound.format.messages.in_subspace import Header
from pacbound.format.messages.tree import Path, widths
from pacbound.training.encoding import encode
from pacbound.training.head.tree_search import TreeSearch


def test_the_values_are_fixed():
    assert widths(5, 12) == [2, 3, 2, 2, 3] and widths(4, 1) == [0, 0, 0, 1]
    assert Path(4, "10110").coordinates.tolist() == pytest.approx([-0.39066, 0.26594, 0.25076, 0.00031], abs=1e-5)


@pytest.mark.parametrize(("dim", "bits"), [(1, 0), (1, 6), (60, 9), (7, 10)])
def test_a_wide_beam_finds_the_best_path_and_it_decodes(dim, bits):
    generator = torch.Generator().manual_seed(0)
    factor, target = torch.randn(dim, dim, generator=generator).triu() + 3 * torch.eye(dim), torch.ones(dim)

    def cost(turns):
        values = torch.from_numpy(Path(dim, turns).coordinates)
        return (factor @ (values - target)).square().sum() - values.square().sum()

    (search := TreeSearch(factor, bits, 1024)).advance(target, 0)
    path = search.path(values := search.cheapest(1)[0])
    assert path.bits == min(map("".join, itertools.product("01", repeat=bits)), key=cost)
    assert np.array_equal(decode(encode(Opening(), Header("linear", dim=dim), path)).quantized.coordinates, values)


def test_a_path_of_too_many_bits_is_refused():
    with pytest.raises(pacbound.InputError, match="too many bits"):
        decode(encode(Opening(), Header("linear", dim=2), Path(2, "0" * 12)) + "0")


def test_training_again_helps_and_beats_the_lattice():
    random = np.random.default_rng(0)
    x = random.normal(size=(5000, 80))
    data = x, (x @ random.normal(size=(80, 6)) + 4 * random.normal(size=(5000, 6))).argmax(axis=1)
    tree, once, lattice = (
        pacbound.compute("linear", data, dim=400, rate_weight=1, **options)
        for options in ({"quantizer": "tree"}, {"quantizer": "tree", "quant_epochs": 0}, {"quantizer": "lattice"})
    )
    assert tree.bound < min(once.bound, lattice.bound)
    assert pacbound.verify(tree, data) and len(tree.training["curve"]) == 4


@pytest.mark.parametrize(("options", "cause"), [({"model": "mlp"}, "linear head"), ({"levels": 3}, "no codebook")])
def test_what_it_cannot_code_is_refused(options, cause):
    with pytest.raises(pacbound.InputError, match=cause):
        pacbound.compute(quantizer="tree", **options)
