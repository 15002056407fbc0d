"""Users' own architectures, from scratch."""

import copy
import logging
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pacbound

QUICK = {"effort": "quick", "dim": 60, "epochs": 12, "quant_epochs": 6, "batch_size": 64, "device": "cpu"}


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            self.register_buffer(name, part) if isinstance(part, torch.Tensor) else self.add_module(name, part)

    def forward(self, x):
        return self.function(self, x)


def linear(forward, **parts):
    return Net(forward, head=nn.Linear(144, 2), **parts)


def tied():
    first, second = nn.Linear(8, 8), nn.Linear(8, 8)
    second.weight = first.weight
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 8), first, nn.Tanh(), second, nn.Linear(8, 2))


def registered_twice():
    layer = nn.Linear(8, 8)
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 8), layer, nn.Tanh(), layer, nn.Linear(8, 2))


def sinusoids(length, width):
    angles = torch.arange(length)[:, None] * torch.exp(torch.arange(0, width, 2) * -math.log(1e4) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[None]


MODELS = {
    "tied weights": tied,
    "registered twice": registered_twice,
    "lazy, dropout": lambda: nn.Sequential(nn.Flatten(), nn.Dropout(), nn.LazyLinear(2)),
    "batch norm": lambda: nn.Sequential(
        nn.Conv2d(1, 8, 3), nn.LazyBatchNorm2d(), nn.ReLU(), nn.Flatten(), nn.LazyLinear(2)
    ),
    "lstm": lambda: Net(
        lambda self, x: self.head(self.lstm(x[:, 0])[0].flatten(1)),
        lstm=nn.LSTM(12, 4, batch_first=True),
        head=nn.Linear(48, 2),
    ),
    "transformer": lambda: Net(
        lambda self, x: self.head(self.layer(x[:, 0] + self.places, self.mask).flatten(1)),
        layer=nn.TransformerEncoderLayer(12, 2, 16, batch_first=True),
        head=nn.Linear(144, 2),
        places=sinusoids(12, 12),
        mask=nn.Transformer.generate_square_subsequent_mask(12),
    ),
    "tuple": lambda: linear(lambda self, x: (self.head(x.flatten(1)), x)),
    "dict": lambda: linear(lambda self, x: {"features": x, "logits": self.head(x.flatten(1))}),
    "single logit": lambda: Net(lambda self, x: self.head(x.flatten(1)).squeeze(), head=nn.Linear(144, 1)),
}


@pytest.mark.parametrize("kind", MODELS)
def test_it_trains_and_verifies(bars, kind):
    data = bars(classes=2)
    certified = pacbound.compute(MODELS[kind](), data, **QUICK)
    assert certified.setting == "scratch" and certified.train_error < 0.15
    assert pacbound.verify(certified, data, model=MODELS[kind]())


def test_embeddings_read_tokens():
    x = np.random.default_rng(0).integers(0, 10, (600, 6))
    model = nn.Sequential(nn.Embedding(10, 3), nn.Flatten(), nn.Linear(18, 2))
    assert pacbound.compute(model, (x, x[:, 0] % 2), **QUICK).train_error < 0.15


def test_a_network_that_has_memorised_random_labels_certifies_nothing(bars, caplog):
    x, y = bars(200)[0], np.random.default_rng(0).integers(2, size=200)
    model = nn.Sequential(nn.Flatten(), nn.Linear(144, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 2))
    optimizer, inputs = torch.optim.Adam(model.parameters(), 0.01), torch.tensor(x) / 255
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), torch.tensor(y)).backward()
        optimizer.step()
    assert (model.eval()(inputs).argmax(dim=1).numpy() == y).mean() > 0.95
    model.requires_grad_(False)
    before = copy.deepcopy(model.state_dict())

    with caplog.at_level(logging.WARNING, "pacbound"):
        certified = pacbound.compute(model, (x, y), **QUICK)
    assert certified.bound > 0.5
    assert "drawn again from the seed" in caplog.text and "GroupNorm" in caplog.text
    assert isinstance(model[2], nn.BatchNorm1d) and not model[1].weight.requires_grad
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    untrained = nn.Sequential(nn.Flatten(), nn.Linear(144, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 2))
    assert pacbound.compute(untrained, (x, y), **QUICK).message == certified.message


HIDDEN, UNREGISTERED, CALLS = torch.randn(144, 2), [nn.Linear(144, 2)], []
REFUSED = {
    "buffer": (lambda: linear(lambda s, x: s.head(x.flatten(1) - s.mean), mean=torch.rand(144)), "cannot regenerate"),
    "global": (lambda: linear(lambda s, x: s.head(x.flatten(1)) + x.flatten(1) @ HIDDEN), "cannot regenerate"),
    "list": (lambda: linear(lambda s, x: s.head(x.flatten(1)) + UNREGISTERED[0](x.flatten(1))), "cannot regenerate"),
    "batch mean": (lambda: linear(lambda s, x: s.head((x - x.mean(dim=0)).flatten(1))), "rest of its batch"),
    "dropout": (lambda: linear(lambda s, x: s.head(nn.functional.dropout(x).flatten(1))), "changes between calls"),
    "state": (
        lambda: linear(lambda s, x: CALLS.append(0) or s.head(x.flatten(1)) + len(CALLS)),
        "changes between calls",
    ),
    "shape": (lambda: nn.Linear(5, 2), "failed with RuntimeError"),
    "no parameters": (lambda: Net(lambda s, x: x.flatten(1)[:, :2]), "no parameters"),
    "not a module": (lambda: lambda: 3, "torch.nn.Module"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refusals(bars, kind):
    model, cause = REFUSED[kind]
    with pytest.raises(pacbound.InputError, match=cause):
        pacbound.compute(model(), bars(100, classes=2), **QUICK)


def test_a_batch_dependence_that_only_training_wakes_is_refused(bars):
    def forward(self, x):
        return self.head((x - self.gate.bias * x.mean(dim=0)).flatten(1))

    with pytest.raises(pacbound.InputError, match="rest of its batch"):
        pacbound.compute(linear(forward, gate=nn.Linear(1, 12)), bars(classes=2), **QUICK)


SOURCE = """
import math
from torch import nn

class Net(nn.Module):
    def __init__(self, input_shape, num_classes):
        super().__init__()
        print("a chatty model")
        self.first, self.second = nn.Linear(math.prod(input_shape), 8), nn.Linear(8, num_classes)

    def forward(self, x):
        return self.second(self.first(x.flatten(1)).tanh())
"""


def test_verify_takes_code_from_its_command_line_and_checks_its_fingerprint(bars, pacbound_cli, tmp_path):
    np.savez(tmp_path / "data.npz", **dict(zip("xy", bars(), strict=True)))
    (tmp_path / "net.py").write_text(SOURCE)
    given = ("--dataset", "data.npz", "--model", "net.py:Net")
    code, out, _ = pacbound_cli("compute", *given, "--effort", "quick", "--epochs", 2, "--out", "r.json", "--json")
    assert code == 0 and out == (tmp_path / "r.json").read_text()
    assert pacbound_cli("verify", "r.json", *given[:2])[0] == 2
    (tmp_path / "net.py").write_text("# A comment changes nothing.\n" + SOURCE)
    assert pacbound_cli("verify", "r.json", *given)[0] == 0
    (tmp_path / "net.py").write_text(SOURCE.replace("tanh", "relu"))
    code, out, _ = pacbound_cli("verify", "r.json", *given)
    assert code == 1 and "not the certified model" in out


def test_a_strided_convolution_on_one_pixel_trains(bars):
    """Its bfloat16 gradient on a CPU is garbage, so such a model must stay in float32."""
    layers = [nn.Conv2d(1, 64, 12), nn.ReLU(), nn.Conv2d(64, 64, 3, stride=2, padding=1), nn.Flatten()]
    assert pacbound.compute(nn.Sequential(*layers, nn.Linear(64, 2)), bars(classes=2), **QUICK).train_error < 0.15


def test_a_model_that_needs_the_usual_memory_layout_keeps_it(bars):
    class Viewing(nn.Sequential):
        def forward(self, x):
            return self[1](self[0](x).view(-1, 400))

    certified = pacbound.compute(Viewing(nn.Conv2d(3, 4, 3), nn.Linear(400, 3)), bars(channels=3), effort="quick")
    assert certified.train_error < 0.1


class Ending(nn.Linear):
    def __init__(self, outputs, end):
        super().__init__(144, outputs)
        self.end = end

    def forward(self, x):
        return self.end(super().forward(x.flatten(1)))


def test_a_squeezed_output_works_and_a_single_probability_is_refused(bars):
    assert pacbound.compute(Ending(3, torch.squeeze), bars(), effort="quick").train_error < 0.2
    with pytest.raises(pacbound.InputError, match="ends in a sigmoid"):
        pacbound.compute(Ending(1, lambda h: h.sigmoid().view(-1)), bars(200, classes=2))


def test_a_model_that_fails_in_training_is_named_as_the_cause(bars):
    with pytest.raises(pacbound.InputError, match="Running the model failed with RuntimeError"):
        pacbound.compute(Ending(3, lambda h: h.relu().add_(h)), bars(200), effort="quick")


def test_a_model_file_cannot_end_verify_as_a_success(pacbound_cli, tmp_path):
    (tmp_path / "net.py").write_text("raise SystemExit(0)")
    code, _, err = pacbound_cli(
        "verify", Path(__file__).parents[2] / "format1/stored/user.json", "--model", "net.py:build"
    )
    assert code == 2 and "__main__" in err
