"""The shaped start depends on the seed and the architecture alone, and any machine finds it again."""

import pytest
import torch
from torch import nn

import pacbound
from pacbound.format.certificate import DatasetInfo
from pacbound.format.messages.in_subspace import Header
from pacbound.format.priors.architecture import Architecture
from pacbound.format.priors.base import Seeded
from pacbound.format.projectors import shaping
from pacbound.format.projectors.subspace import classifier_at

DATA = DatasetInfo(
    name="", sha256="0" * 64, input_shape=(1, 16, 16), input_dtype="uint8", classes=("a", "b"), majority_error=0
)
Z, X = torch.linspace(-1, 1, 20).numpy(), torch.linspace(0, 40, 512).sin().abs().view(2, 1, 16, 16)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.positions = nn.LSTM(16, 8, batch_first=True), nn.Parameter(torch.randn(1, 16, 8))
        self.block, self.head = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.block(self.rows(x[:, 0])[0] + self.positions).mean(dim=1))


def logits(prior, model="declared", z=Z):
    return classifier_at(Header(model, dim=20, shaped=True), prior, z)(X)


def test_it_is_pinned_and_starts_with_no_opinion():
    assert logits(Seeded(DATA), "lenet5").flatten().tolist() == pytest.approx(
        [1.5224, 1.9406, 0.91921, 1.4169], rel=1e-3
    )
    assert logits(Architecture(DATA, Mixed())).flatten().tolist() == pytest.approx(
        [-23.572, -22.174, -24.16, -22.455], rel=1e-3
    )
    assert not logits(Seeded(DATA), "lenet5", 0 * Z).any()


def test_the_weights_that_a_model_came_with_play_no_part():
    assert torch.equal(*(logits(Architecture(DATA, Mixed())) for _ in range(2)))


def test_rounding_in_the_synthetic_pictures_stays_small(monkeypatch):
    before, pictures = logits(Seeded(DATA), "lenet5"), shaping.synthetic_images
    monkeypatch.setattr(shaping, "synthetic_images", lambda *sizes: pictures(*sizes).nextafter(torch.tensor(2.0)))
    torch.testing.assert_close(logits(Seeded(DATA), "lenet5"), before, rtol=0, atol=1e-5 * float(before.abs().max()))


def test_a_message_cannot_ask_for_it_on_a_table():
    with pytest.raises(pacbound.InputError, match="shaped start"):
        logits(Seeded(DATA.model_copy(update={"input_shape": (5,)})), "mlp")


def test_it_is_the_default_where_a_model_runs_in_float64(bars):
    class Casting(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1).float())

    def shaped(model, **options):
        return "shaped" in pacbound.compute(model, bars(100), dim=4, epochs=0, effort="quick", **options).model_options

    assert [shaped("mlp"), shaped("mlp", start="random"), shaped(Casting(144, 3))] == [True, False, False]
