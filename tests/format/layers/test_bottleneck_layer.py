"""q(h, L, G) against section E.2 of the paper."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from pacbound.format import evaluation
from pacbound.format.layers import codes
from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.layers.near_ties import spoiling_near_ties
from pacbound.format.support.errors import InputError
from pacbound.training.quantizers.kmeans import KMeans
from pacbound.training.traffic import Traffic

CODES = [[0.0, 0.0], [1.0, 0.0], [5.0, 5.0]]
# Two examples of two parts each, nearest to the codes 0, 1 and 1, 1.
H = [[0.1, 0.2, 0.9, -0.3], [1.5, 0.0, 0.6, 0.1]]
CHOSEN = torch.tensor([[0.0, 0.0, 1.0, 0.0], [1.0, 0.0, 1.0, 0.0]])


@pytest.fixture
def layer():
    layer = DiscreteBottleneck(4, 3, 2, commitment=0.5)
    layer.load_state_dict({"codebook": torch.tensor(CODES)})
    return layer


@pytest.fixture
def h():
    return torch.tensor(H, requires_grad=True)


def test_each_part_becomes_exactly_its_nearest_shared_code(layer, h):
    assert torch.equal(layer(h), CHOSEN)
    assert layer.assign(h).tolist() == [[0, 1], [1, 1]]
    assert torch.equal(layer(h.expand(3, 2, 4)), CHOSEN.expand(3, 2, 4))


def test_task_gradient_goes_straight_to_the_sender_and_not_to_the_codebook(layer, h):
    upstream = torch.arange(8.0).view(2, 4)
    layer(h).backward(upstream)
    assert torch.equal(h.grad, upstream)
    assert layer.codebook.grad is None


def test_codebook_loss_moves_only_the_chosen_codes(layer, h):
    loss = layer.losses(h)[0]
    loss.backward()
    assert loss.item() == pytest.approx((0.05 + 0.1 + 0.25 + 0.17) / 4)
    torch.testing.assert_close(layer.codebook.grad, 2 / 4 * torch.tensor([[-0.1, -0.2], [0.0, 0.2], [0.0, 0.0]]))
    assert h.grad is None


def test_commitment_loss_moves_only_the_sender(layer, h):
    layer.losses(h)[1].backward()
    torch.testing.assert_close(h.grad, 0.5 * 2 / 4 * (h.detach() - CHOSEN))
    assert layer.codebook.grad is None


def test_receiver_gets_the_task_gradient_alone(layer, h):
    model = nn.Sequential(layer, receiver := nn.Linear(4, 1))
    with Traffic(model) as traffic:
        task = model(h).sum()
    (task + traffic.loss()).backward()
    assert torch.equal(receiver.weight.grad, CHOSEN.sum(dim=0, keepdim=True))
    torch.testing.assert_close(h.grad, receiver.weight.detach() + 0.25 * (h.detach() - CHOSEN))


def test_traffic_gathers_every_call_and_stops_with_its_block(layer, h):
    with Traffic(layer) as traffic:
        layer(h), layer(h[:1])
    layer(h)
    assert traffic.take()[layer].shape == (3, 4)
    assert traffic.loss() == 0


def test_calling_it_in_training_mode_keeps_nothing_of_the_data(layer, h):
    layer.train()(h)
    assert list(layer.state_dict()) == ["codebook"]
    assert torch.equal(copy.deepcopy(layer).codebook, torch.tensor(CODES))


def test_usage(layer, h):
    usage = layer.usage(h)
    assert (usage.counts, usage.dead) == ((1, 3, 0), (2,))
    assert usage.perplexity == pytest.approx(0.25**-0.25 * 0.75**-0.75)


def test_revival_moves_a_dead_code_to_the_worst_served_part(layer, h):
    assert layer.revive(h) == 1
    assert layer.codebook.tolist() == [*CODES[:2], [1.5, 0.0]]
    assert layer.usage(h).dead == ()


def test_neither_start_nor_revival_makes_equal_codes(layer):
    same = torch.full((9, 4), 2.0)
    layer.start(same)
    assert layer.revive(same) == 0
    assert layer.codebook.tolist() == [[2.0, 2.0], *CODES[1:]]


def test_kmeans_start_finds_the_clusters_of_activations_and_of_weights(layer):
    centres = torch.tensor([[-4.0, 0.0], [0.0, 3.0], [4.0, 1.0]])
    parts = torch.cat([centres - 0.1, centres + 0.1])
    layer.start(parts.view(3, 4))
    torch.testing.assert_close(layer.codebook[codes.nearest(centres, layer.codebook)], centres)
    torch.testing.assert_close(KMeans.first_levels(None, parts[:, 0], 3), centres[:, 0])


def test_a_near_tie_is_an_error_only_while_certifying(layer):
    x = np.array([[0.5 + 1e-6, 0, 1, 0], [0.6, 0, 0, 0]], np.float32)
    cpu = torch.device("cpu")
    with spoiling_near_ties():
        assert evaluation.predict(layer, x, cpu).classes.tolist() == [-1, 0]
    assert evaluation.predict(layer, x, cpu).classes.tolist() == [0, 0]


def test_bad_sizes_are_refused(layer):
    with pytest.raises(InputError, match="multiple of the groups"):
        DiscreteBottleneck(5, 4, 2)
    with pytest.raises(InputError, match="takes 4 features"):
        layer(torch.zeros(2, 6))
