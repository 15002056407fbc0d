import pytest
import torch

from pacbound.format.layers.images import Upright
from pacbound.format.layers.synthetic import synthetic_images
from pacbound.format.models.scattering import shared_stem


@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 20, 20), (4, 50, 31), (1, 1, 7)])
def test_the_mirror_option_makes_features_symmetric(shape):
    x = torch.rand(4, *shape, generator=torch.Generator().manual_seed(0))
    plain, symmetric = (shared_stem(shape, 0, mirror, 0) for mirror in (0, 2))
    torch.testing.assert_close(symmetric(x), symmetric(x.flip(3)), atol=1e-4, rtol=0)
    assert (plain(x) - plain(x.flip(3))).abs().max() > 1e-2


def test_features_come_in_falling_order_with_about_unit_length():
    variances = shared_stem((1, 16, 16), 0, 0, 0)(synthetic_images(300, 1, 16)).var(dim=0)
    assert 0.8 < variances.sum() < 1.2
    assert variances[:20].sum() > 5 * variances[-20:].sum()


def test_upright_undoes_a_shift_and_survives_a_blank_image():
    x = torch.zeros(3, 1, 28, 28)
    x[0, 0, 4:14, 3:9] = x[1, 0, 12:22, 15:21] = 1
    upright = Upright()(x)
    torch.testing.assert_close(upright[0], upright[1], atol=0.02, rtol=0)
    assert upright.isfinite().all()
