import math

import numpy as np
import pytest
import torch

from pacbound.format.projectors.dense import Dense
from pacbound.format.projectors.kron_head import KronHead
from pacbound.format.projectors.kron_product import KronProduct
from pacbound.format.projectors.kron_sum import KronSum
from pacbound.format.seeds import Stream
from pacbound.format.support.errors import InputError

SIZES = [(1, 1), (2, 2), (7, 3), (36, 9), (50, 11), (101, 17), (64, 1)]


def matrix(projector):
    return torch.stack([projector(z) for z in torch.eye(projector.dim)], dim=1)


@pytest.mark.parametrize("size, dim", [*SIZES, (50, 50), (37, 37)])
def test_kron_product_is_its_dense_matrix(size, dim):
    projector = KronProduct(size, dim, Stream(0, "test"))
    torch.testing.assert_close(matrix(projector), torch.kron(projector.left, projector.right)[projector.order, :dim])


@pytest.mark.parametrize("size, dim", SIZES)
def test_kron_sum_is_its_dense_matrix(size, dim):
    projector = KronSum(size, dim, Stream(0, "test"))
    first, second = projector.factors[: projector.side], projector.factors[projector.side :]
    dense = torch.kron(torch.ones(len(second), 1), first) + torch.kron(second, torch.ones(len(first), 1))
    torch.testing.assert_close(matrix(projector), dense[projector.order])


@pytest.mark.parametrize("classes, features, dim", [(2, 5, 3), (4, 6, 18), (4, 6, 7), (10, 3, 2)])
@pytest.mark.parametrize("ordered", [False, True])
def test_the_head_projector_is_its_dense_matrix(classes, features, dim, ordered):
    projector = KronHead(classes, features, dim, Stream(0, "test"), ordered)
    dense = torch.einsum("cr,fk->cfkr", projector.left, projector.right).reshape(classes * features, -1)
    torch.testing.assert_close(matrix(projector), dense[:, :dim])
    assert torch.linalg.matrix_rank(matrix(projector)) == dim
    torch.testing.assert_close(projector.left.sum(dim=0), torch.zeros(projector.left.shape[1]))


@pytest.mark.parametrize("kind", [Dense, KronProduct])
def test_columns_are_orthonormal(kind):
    p = matrix(kind(400, 25, Stream(1, "test")))
    torch.testing.assert_close(p.T @ p, torch.eye(25))


def test_kron_sum_is_refused_past_its_rank_and_full_up_to_it():
    assert torch.linalg.matrix_rank(matrix(KronSum(100, 19, Stream(0, "test"))).double()) == 2 * math.isqrt(100) - 1
    with pytest.raises(InputError, match="largest useful d is 19"):
        KronSum(100, 20, Stream(0, "test"))


def test_more_coordinates_than_weights_are_refused():
    with pytest.raises(InputError, match="largest useful d is 10"):
        KronProduct(10, 11, Stream(0, "test"))


def test_streams_are_pinned():
    assert Stream(0, "a").uniform(2).tolist() == [0.16969644548985385, 0.972353149769381]
    np.testing.assert_allclose(Stream(1, "a").normal(2), [0.16310894691284886, -0.37055950014655703], rtol=1e-13)
    assert Stream(0, "b").permutation(8).tolist() == [2, 7, 6, 3, 0, 1, 4, 5]
    np.testing.assert_allclose(
        Stream(0, "c").orthonormal(3, 2)[0], [0.9886831135027199, 0.09709041964810321], rtol=1e-13
    )


def test_the_gradient_is_that_of_the_dense_matrix():
    projector, z = KronProduct(101, 17, Stream(0, "test")), torch.linspace(-1, 1, 17).requires_grad_()
    dense, pull = matrix(projector), torch.linspace(0, 1, 101)
    torch.testing.assert_close(torch.autograd.grad(projector(z) @ pull, z)[0], pull @ dense, atol=1e-5, rtol=0)
