"""A user's own projector or quantizer."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import pacbound
from pacbound import InputError

QUICK = {"dim": 40, "epochs": 6, "quant_epochs": 2, "effort": "quick"}
SOURCE = """
import numpy as np
from torch import nn

class Hashed(nn.Module):
    def __init__(self, size, dim, draws, gain=1.0):
        super().__init__()
        self.picks = nn.Buffer(draws.permutation(size) % dim)
        self.signs = nn.Buffer(draws.normal(size).sign() * gain * (dim / size) ** 0.5)

    def forward(self, z):
        return z[self.picks] * self.signs

def ternary(z, levels, score):
    choices = [([-step, 0, step], np.clip(np.round(z / step), -1, 1) + 1) for step in (0.5, 1, 2)]
    return min(choices, key=lambda choice: score(*choice))
"""
exec(SOURCE, OWN := {"__name__": "own"})
Hashed, ternary = OWN["Hashed"], OWN["ternary"]


@pytest.fixture(scope="module")
def hashed(bars, tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "r.json"
    pacbound.compute("linear", bars(), projector=Hashed, out=path, **QUICK)
    return path


def test_a_projector_is_declared_and_must_be_named_again(hashed, bars):
    verdict = pacbound.verify(hashed, bars(), projector=Hashed)
    claim = verdict.certificate
    assert verdict and claim.bound < 0.5
    assert (claim.projector, claim.prior.projector, claim.model) == ("declared", "own:Hashed", "linear")
    assert "The projector own:Hashed was chosen" in claim.assumptions[-1]
    assert len(pacbound.load(hashed, projector=Hashed).predict(bars(5)[0]).classes) == 5
    with pytest.raises(InputError, match="name the projector yourself"):
        pacbound.verify(hashed, bars())
    assert "computes something else" in pacbound.verify(hashed, bars(), projector=partial(Hashed, gain=2)).problems[0]


@pytest.mark.parametrize("dropped", ["prior", "projector", "assumption"])
def test_a_certificate_cannot_hide_its_projector(hashed, bars, tmp_path, dropped):
    report = json.loads(hashed.read_text())
    del report["assumption_codes"]["projector"], report["assumptions"][-1]
    if dropped != "assumption":
        report["prior"] = None if dropped == "prior" else report["prior"] | {"projector": None}
    (tmp_path / "r.json").write_text(json.dumps(report))
    if dropped == "assumption":
        assert not pacbound.verify(tmp_path / "r.json", bars(), projector=Hashed)
    else:
        assert not pacbound.verify(tmp_path / "r.json", bars())
        with pytest.raises(InputError, match="Leave out --projector"):
            pacbound.verify(tmp_path / "r.json", bars(), projector=Hashed)


class Matrix(nn.Module):
    def __init__(self, make, size, dim, draws):
        super().__init__()
        self.matrix = nn.Buffer(make(size, dim))

    def forward(self, z):
        return self.matrix @ z


FITTED = np.random.default_rng(0).normal(size=(435, 40)).astype("float32")


def written_out(matrix):
    for row, weight in enumerate(FITTED[:, 0]):
        matrix[row] = 1 if weight > 0 else -1
    return matrix


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda size, dim: torch.from_numpy(FITTED), "could have come from the data"),
        (lambda size, dim: torch.tensor(FITTED), "could have come from the data"),
        (lambda size, dim: torch.tensor(FITTED.tolist()), "could have come from the data"),
        (lambda size, dim: torch.load("fitted.pt"), "could have come from the data"),
        (lambda size, dim: written_out(torch.ones(size, dim)), "number by number"),
        (
            lambda size, dim: torch.cat([torch.full((1, dim), 1.0 if w > 0 else -1.0) for w in FITTED[:, 0]]),
            "number by number",
        ),
        (lambda size, dim: torch.randn(size, dim), "differs each time"),
        (lambda size, dim: torch.ones(size + 1, dim), "a vector of 435 weights"),
    ],
    ids=["shared", "copied", "listed", "loaded", "signs", "joined", "unseeded", "too long"],
)
def test_a_projector_passes_the_audit_of_a_model(bars, make, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(torch.from_numpy(FITTED), "fitted.pt")
    with pytest.raises(InputError, match=cause):
        pacbound.compute("linear", bars(100), projector=partial(Matrix, make), **QUICK)


def test_draws_may_be_held_as_a_parameter(bars):
    class Dense(nn.Module):
        def __init__(self, size, dim, draws):
            super().__init__()
            self.matrix = nn.Parameter(draws.orthonormal(size, dim))

        def forward(self, z):
            return self.matrix @ z

    assert pacbound.compute("linear", bars(), projector=Dense, **QUICK).bound < 0.5


def test_each_projector_of_a_sweep_is_a_prior(bars, tmp_path):
    own = [partial(Hashed, gain=gain) for gain in (1, 2)]
    found = pacbound.sweep("linear", bars(200), projector=["kron-sum", *own], out=tmp_path, **QUICK)
    assert [point.prior for point in found.done] == [0, 1, 2]
    assert pacbound.verify(tmp_path / found.done[2].path, bars(200), projector=own[1])


def test_a_quantizer_needs_no_trust_and_a_grid_is_sent_as_one(bars):
    certified = pacbound.compute("linear", bars(), quantizer=ternary, **QUICK)
    assert certified.levels == 3 and certified.message.breakdown["codebook"] < 16 and certified.bound < 0.5
    assert certified.prior is None and certified.training["quantizer"] == "own:ternary"
    assert pacbound.verify(certified, bars())


def test_a_listed_codebook_is_certified_as_it_is_sent(bars):
    certified = pacbound.compute("mlp", bars(), quantizer=lambda z, *_: ([-1.0001, 0.7], z > 0), **QUICK)
    assert certified.message.decoded().quantized.codebook.values.tolist() == [-1, float(np.float16(0.7))]


@pytest.mark.parametrize(
    "quantizer, cause",
    [
        (lambda z, *_: ([0, 1], np.full(len(z), 2)), "each an index"),
        (lambda z, *_: ([0, 1], [0]), "40 symbols"),
        (lambda z, *_: ([0, np.nan], z > 0), "finite values"),
        (lambda z, *_: 1 / 0, "ZeroDivisionError"),
        ("median", "it should be lattice, tree, kmeans, uniform"),
    ],
)
def test_a_quantizers_mistakes_are_named(bars, quantizer, cause):
    with pytest.raises(InputError, match=cause):
        pacbound.compute("linear", bars(100), quantizer=quantizer, **QUICK)


def test_both_from_a_file_with_a_users_model(pacbound_cli, tmp_path):
    model = "def net(): return nn.Sequential(nn.Flatten(), nn.Linear(64, 10))"
    (tmp_path / "own.py").write_text(SOURCE + model)
    named = ["--model", "own.py:net", "--projector", "own.py:Hashed"]
    assert pacbound_cli("compute", *named, "--quantizer", "own.py:ternary", "--dim", 60, "--epochs", 3)[0] == 0
    assert pacbound_cli("verify", "pacbound-report.json", *named)[0] == 0
    assert pacbound_cli("export", "pacbound-report.json", *named, "--out", "m.pt2")[0] == 0
    assert pacbound_cli("report", "pacbound-report.json")[0] == 0
    assert "--projector" in (tmp_path / "pacbound-report.html").read_text()
