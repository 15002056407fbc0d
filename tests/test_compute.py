"""The pipeline end to end, through the Python API."""

import numpy as np
import pytest
import torch

import pacbound
from pacbound.format.names import BUILT_IN
from pacbound.training.network.problem import NetworkProblem
from pacbound.training.runtime.divergence import DivergedError

QUICK = {"effort": "quick", "device": "cpu"}


@pytest.mark.parametrize("quantizer", ["kmeans", "uniform", "lattice"])
@pytest.mark.parametrize("model, projector", [("mlp", "kron-product"), ("linear", "kron-product"), ("linear", "dense")])
def test_each_quantizer_gives_a_bound_that_verifies_and_beats_guessing(bars, model, projector, quantizer):
    data = bars(1500)
    certified = pacbound.compute(model, data, projector=projector, quantizer=quantizer, dim=40, epochs=12, **QUICK)
    assert certified.train_error <= certified.bound < 0.5
    assert pacbound.verify(certified, data)


def test_kron_sum_trains_and_is_refused_past_its_rank(bars):
    data = bars()
    certified = pacbound.compute("linear", data, projector="kron-sum", dim=30, levels=5, epochs=20, **QUICK)
    assert certified.projector == "kron-sum" and certified.train_error < 0.2
    with pytest.raises(pacbound.InputError, match="largest useful d is 41"):
        pacbound.compute("linear", data, projector="kron-sum", dim=42, **QUICK)


def test_the_same_seed_gives_the_same_message_and_leaves_the_callers_state_alone(bars):
    def message(seed):
        return pacbound.compute("cnn", bars(200), dim=30, levels=3, epochs=1, seed=seed, **QUICK).message

    state = torch.get_rng_state()
    first = message(1)
    assert torch.equal(state, torch.get_rng_state())
    with torch.no_grad():
        torch.rand(3)
        assert first == message(1) != message(2)


@pytest.mark.parametrize(
    "model, options", [("linear", {"dim": 144}), ("scattering", {}), ("mlp", {"dim": 300, "levels": 5})]
)
def test_random_labels_give_no_bound_below_chance(bars, model, options):
    x, _ = bars(150)
    certified = pacbound.compute(model, (x, np.random.default_rng(1).integers(2, size=150)), **options, **QUICK)
    assert certified.train_error < 0.45, "it did fit the noise"
    assert certified.bound > 0.5
    assert "no better than always guessing" in certified._repr_html_()


def test_the_bound_fails_at_most_delta_of_the_time_where_the_risk_is_known():
    """Two Gaussian classes, on which a linear classifier's risk has a closed form."""
    trials, delta, width, failures, optimistic = 30, 0.2, 12, 0, 0
    mean = np.full(width, 0.3, np.float32)
    for trial in range(trials):
        generator = np.random.default_rng(trial)
        y = generator.integers(2, size=200)
        x = (generator.normal(size=(200, width)) + np.outer(2 * y - 1, mean)).astype(np.float32)
        certified = pacbound.compute("linear", (x, y), delta=delta, dim=width + 1, step=1.0, **QUICK)
        logits = certified.classifier(certified.prepare(np.vstack([np.zeros(width), np.eye(width)]).astype(np.float32)))
        offset, *rest = logits[:, 1] - logits[:, 0]
        slope = torch.stack(rest) - offset
        margins = (slope @ torch.from_numpy(mean) + torch.tensor([1, -1]) * offset) / slope.norm()
        risk = float(torch.special.ndtr(-margins).mean())
        failures += certified.bound < risk
        optimistic += certified.train_error < risk
        assert certified.bound < 0.6
    assert failures <= delta * trials
    assert optimistic > delta * trials, "the training error alone would fail this test"


@pytest.mark.parametrize("model", BUILT_IN)
def test_a_prediction_does_not_depend_on_its_batch_for_any_image_shape(model):
    generator = np.random.default_rng(0)
    x, y = (
        generator.integers(0, 256, (24, 50) if model == "additive" else (24, 2, 9, 13), dtype=np.uint8),
        np.arange(24) % 3,
    )
    certified = pacbound.compute(model, (x, y), dim=20, quantizer="uniform", epochs=2, quant_epochs=0, **QUICK)
    inputs = certified.prepare(x)
    together = certified.classifier(inputs)
    alone = torch.cat([certified.classifier(example[None]) for example in inputs[:4]])
    assert together.std(dim=0).min() > 0
    torch.testing.assert_close(alone, together[:4], atol=1e-4 * float(together.abs().max()), rtol=0)


def test_a_run_that_diverges_says_so(bars):
    with pytest.raises(DivergedError, match="diverged"):
        pacbound.compute("mlp", bars(), dim=20, lr=1e30, epochs=2, **QUICK)


def test_one_coordinate_and_one_level(bars):
    data = bars(100)
    certified = pacbound.compute("mlp", data, dim=1, levels=1, epochs=1, **QUICK)
    assert (certified.dim, certified.levels, certified.message.breakdown["symbols"]) == (1, 1, 0)
    assert pacbound.verify(certified, data)


def test_the_test_set_selects_nothing(bars):
    x, y = bars(300)
    results = [
        pacbound.compute("linear", (x, y), test_dataset=test) for test in (None, (x, y), (x[:2], (y[:2] + 1) % 3))
    ]
    assert len({result.message.sha256 for result in results}) == 1
    assert results[0].test_error is None and results[1].test_error < 0.2 < results[2].test_error


def test_the_search_keeps_what_is_set_and_beats_its_start(bars):
    quick, normal = (pacbound.compute("linear", "digits", effort=effort) for effort in ("quick", "normal"))
    assert normal.bound < quick.bound
    data = bars(400)
    fixed = pacbound.compute("linear", data, dim=14, levels=2, rate_weight=0.5, quant_epochs=2)
    assert (fixed.dim, fixed.levels, fixed.training["quantizer"], fixed.training["rate_weight"]) == (
        14,
        2,
        "kmeans",
        0.5,
    )


def test_a_model_too_small_for_the_dimension_drops_out_of_the_search(bars):
    assert pacbound.compute(dataset=bars(100), dim=400, step=3.0, rate_weight=1).model == "scattering"
    assert pacbound.compute(dataset=bars(100), dim=400, **QUICK).model_options["size"] == 1


def test_many_classes_and_a_large_dimension_need_no_square_matrix():
    generator = np.random.default_rng(0)
    y = np.arange(3000) % 100
    x = (generator.integers(0, 200, (100, 60))[y] + generator.integers(0, 50, (3000, 60))).astype(np.uint8)
    certified = pacbound.compute("linear", (x.reshape(-1, 1, 6, 10), y), dim=5000, step=1.0, **QUICK)
    assert certified.dim == 5000 and certified.train_error < 0.1


def test_unbalanced_classes_are_bounded_one_by_one(bars):
    x, y = bars(1500)
    kept = (y == 0) | (np.arange(1500) % 4 == 0)
    certified = pacbound.compute("linear", (x[kept], y[kept]), **QUICK)
    each = certified.class_bounds
    assert each.examples == tuple(np.bincount(y[kept])) and sum(each.errors) == certified.train_errors
    assert certified.bound < each.balanced == pytest.approx(np.mean(each.bounds))
    forged = certified.model_copy(update={"class_bounds": each.model_copy(update={"balanced": certified.bound})})
    assert not pacbound.verify(forged, (x[kept], y[kept]))


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"model": "vgg"}, "There is no model 'vgg'"),
        ({"dim": 0}, "--dim cannot be 0"),
        ({"delta": 1}, "--delta"),
        ({"dimension": 5}, "no option --dimension"),
        ({"step": 2, "levels": 3}, "--step"),
        ({"model": "lenet5", "model_options": "mirror=1"}, "no option 'mirror'"),
        ({"model": "scattering", "model_options": "mirror=7"}, "mirror runs from 0 to 2"),
        ({"tune": "all"}, "--tune needs a prior"),
        ({"config": "nothing"}, "The presets are"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(pacbound.InputError, match=cause):
        pacbound.compute(**options)


def test_a_network_that_was_rounded_too_coarsely_is_rounded_again(monkeypatch):
    options = {"dim": 150, "epochs": 8, "quant_epochs": 4}
    coarse = pacbound.compute("mlp", step=3.0, **options)
    monkeypatch.setattr(NetworkProblem, "lattice_step", lambda problem, trained: 3.0)
    found = pacbound.compute("mlp", **options)
    assert found.training["step"] < 2 and found.bound < coarse.bound - 0.05
