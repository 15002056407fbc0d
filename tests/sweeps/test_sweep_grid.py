import pytest

from pacbound.config import with_config
from pacbound.format.support.errors import InputError
from pacbound.sweeps.grid import expand


def axes(options, *names):
    return [tuple(getattr(point, name) for name in names) for point in expand(options)]


def test_levels_vary_fastest_so_that_a_training_is_shared():
    assert axes({"levels": "3, 5", "dim": [10, 20]}, "dim", "levels") == [(10, 3), (10, 5), (20, 3), (20, 5)]


def test_each_quantizer_takes_only_its_own_axis():
    options = {"quantizer": "kmeans,lattice", "levels": "3,5,3", "step": "1,2"}
    expected = [("kmeans", 3, None), ("lattice", None, 1), ("lattice", None, 2), ("kmeans", 5, None)]
    assert sorted(axes(options, "quantizer", "levels", "step"), key=str) == sorted(expected, key=str)
    assert axes({"levels": "3,auto"}, "quantizer", "levels") == [("kmeans", 3), ("lattice", None)]
    assert axes({"quantizer": "lattice", "levels": "3,5"}, "levels") == [(3,), (5,)]


@pytest.mark.parametrize("given", ["4/8,1/2", [[4, 1], [4, 2], [8, 1], [8, 2]]])
def test_bottlenecks_are_crossed_and_have_no_dimension(given):
    found = axes({"bottleneck": given, "prior_fraction": 0.5, "dim": "10,20"}, "bottleneck", "dim")
    assert found == [((4, 1), None), ((4, 2), None), ((8, 1), None), ((8, 2), None)]
    assert axes({"bottleneck": (4, 2), "prior_fraction": 0.5}, "bottleneck") == [((4, 2),)]


def test_options_go_to_the_points_that_can_take_them():
    found = axes({"prior_fraction": "auto,0.5", "tune": "head,none", "dim": "10,20"}, "prior_fraction", "tune", "dim")
    assert found == [(None, None, 10), (None, None, 20), (0.5, "head", 10), (0.5, "head", 20), (0.5, "none", None)]
    found = axes({"model": "scattering,mlp", "model_options": "mirror=1"}, "model_options")
    assert found == [({"mirror": 1},), ({},)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dim": "10,x"}, "--dim cannot be 'x'"),
        ({"dim": []}, "is empty"),
        ({"lr": [0.1, 0.2]}, "--lr takes one value"),
        ({"quantizer": "kmeans", "step": "1,2"}, "--step applies to no point"),
        ({"model": "cnn,nope"}, "There is no model 'nope'"),
        ({"dim": range(1, 200), "seed": range(200)}, "the limit is 10,000"),
        ({"dims": [1, 2]}, "There is no option --dims"),
    ],
)
def test_a_bad_grid_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        expand(options)


@pytest.mark.parametrize(
    ("preset", "axis", "count"),
    [
        ("shuffled-labels", "shuffle_labels", 2),
        ("shuffled-pixels", "shuffle_pixels", 2),
        ("bound-against-n", "train_size", 5),
    ],
)
def test_each_experiment_varies_its_axis(preset, axis, count):
    assert len(set(axes(with_config(preset, {}), axis))) == count
