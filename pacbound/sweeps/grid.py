"""From options, some of them lists, to the settings of each distinct point."""

import itertools
import math
from typing import Any

import numpy as np

from pacbound.conflicts import check_settings, completed
from pacbound.format.models import MODELS
from pacbound.format.names import display_name, is_built_in, is_hub
from pacbound.format.support.errors import InputError
from pacbound.priors.options import PriorOptions
from pacbound.reporting.summary import Coordinates
from pacbound.settings import Settings, flag

# Outermost first, so that neighbouring points share their data, their prior and their trained coordinates.
AXES = tuple(Coordinates.model_fields)
MAX_POINTS = 10_000
# In a list, this stands for leaving the option out.
_AUTO = "auto"
_NEEDS = {
    "levels": "a point that is trained in a subspace",
    "step": "--quantizer lattice",
    "resolution": "an hf: or timm: model that is tuned",
    "tune": "pretrained weights or --prior-fraction",
}


def expand(options: dict[str, Any]) -> list[Settings]:
    """The cross of all lists. A point leaves out an option that it cannot take, and is then listed only once."""
    lists = {name: _values(name, options[name]) for name in AXES if name in options}
    fixed = {name: value for name, value in options.items() if name not in lists}
    for name, value in fixed.items():
        if isinstance(value, list) and name in Settings.model_fields and not name.endswith(("dataset", "classes")):
            raise InputError(
                f"{flag(name)} takes one value in a sweep. These take lists: {', '.join(map(flag, AXES))}."
            )
    if (count := math.prod(map(len, lists.values()))) > MAX_POINTS:
        raise InputError(f"This grid has {count:,} points, and the limit is {MAX_POINTS:,}. Use shorter lists.")
    base = Settings.of(**fixed)
    only_lattice = lists.get("quantizer") == ["lattice"]

    points: dict[tuple[Any, ...], Settings] = {}
    for values in itertools.product(*lists.values()):
        asked = base.but(**{name: value for name, value in zip(lists, values, strict=True) if value is not None})
        for point in _fitted(completed(asked), only_lattice):
            check_settings(point)
            code = (each if isinstance(each, str) else id(each) for each in (point.model, point.projector))
            if points.setdefault((*code, coordinates(point)), point).quantizer != point.quantizer:
                raise InputError(f"Two quantizers are both called {coordinates(point).quantizer}. Rename one.")
    for name, needed in _NEEDS.items():
        if any(lists.get(name, ())) and not any(getattr(point, name) for point in points.values()):
            raise InputError(f"{flag(name)} applies to no point of this grid. It needs {needed}.")
    return _with_own_options(list(points.values()))


def coordinates(settings: Settings) -> Coordinates:
    values = {name: getattr(settings, name) for name in AXES}
    named = {
        name: display_name(values[name]) for name in ("model", "projector", "quantizer") if values[name] is not None
    }
    return Coordinates.model_validate(values | named)


def _values(name: str, value: Any) -> list[Any]:
    if name == "bottleneck":
        values = _bottlenecks(value)
    elif isinstance(value, str):
        values = [part.strip() for part in value.split(",")]
    elif isinstance(value, np.ndarray):
        values = value.ravel().tolist()
    else:
        values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise InputError(f"The list for {flag(name)} is empty. Give it a value, or leave it out.")
    return [None if isinstance(each, str) and each == _AUTO else each for each in values]


def _bottlenecks(value: Any) -> list[Any]:
    """4/8/16,1/2 crosses three L with two G. Otherwise a pair, or a list of pairs."""
    if isinstance(value, str):
        return list(itertools.product(*(part.split("/") for part in value.split(","))))
    several = isinstance(value, list | tuple) and not any(isinstance(each, int) for each in value)
    return list(value) if several else [value]


def _fitted(asked: Settings, only_lattice: bool) -> list[Settings]:
    has_prior = asked.only(PriorOptions).is_transfer or asked.prior_fraction is not None
    point = asked.but(
        tune=asked.tune if has_prior and not asked.bottleneck else None,
        resolution=asked.resolution if is_hub(asked.model) and asked.tune != "none" else None,
    )
    if point.bottleneck or point.tune == "none" or point.only(PriorOptions).kind == "fitted":
        # Nothing is trained in a subspace, and the seed matters only to a prior that is trained here.
        unused = ["dim", "projector", "quantizer", "levels", "step", *["seed"] * (point.prior_fraction is None)]
        return [point.but(**{name: Settings.model_fields[name].default for name in unused})]
    if only_lattice:
        # The levels can be meant for nothing else: as in `compute`, a codebook is learned from the lattice's point.
        return [point]
    implied = ["kmeans"] * bool(point.levels) + ["lattice"] * bool(point.step or not point.levels)
    return [
        point.but(
            quantizer=quantizer,
            levels=None if quantizer in ("lattice", "tree") else point.levels,
            step=point.step if quantizer == "lattice" else None,
        )
        for quantizer in ([point.quantizer] if point.quantizer else implied)
    ]


def _with_own_options(points: list[Settings]) -> list[Settings]:
    """Among several models, --model-options goes to those that have options."""

    def has_options(point: Settings) -> bool:
        return point.model is None or (is_built_in(point.model) and bool(MODELS.kinds[point.model].options))

    if not any(map(has_options, points)):
        return points
    return [point if has_options(point) else point.but(model_options={}) for point in points]
