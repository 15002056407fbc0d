"""A sweep's points in words and as a d x L table, the same in the terminal and on the page."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pacbound.reporting.summary import DATASET_AXES, Coordinates, Point, Sweep, grouped
from pacbound.reporting.units import amount_up

QUANTIZER_AXES = ("quantizer", "levels", "step")
_WORDS = {
    "train_size": "{:,} examples",
    "shuffle_labels": "shuffled labels",
    "shuffle_pixels": "shuffled pixels",
    "prior_fraction": "prior fraction {:g}",
    "bottleneck": "bottleneck {0[0]},{0[1]}",
    "seed": "seed {}",
    "tune": "tune {}",
    "resolution": "{} px",
    "dim": "d = {:,}",
    "levels": "L = {}",
    "step": "step {:g}",
}
_LEFT_OUT = {"train_size": "all examples", "model": "model searched"}
# The axes that can be widened, each with the value below which there is nothing worth trying.
_ORDERED: dict[str, tuple[Callable[[Coordinates], Any], float]] = {
    "--dim": (lambda at: at.dim, 1),
    "--levels": (lambda at: at.levels, 2),
    "--step": (lambda at: at.step, 0),
    "--prior-fraction": (lambda at: at.prior_fraction, 0),
    "--resolution": (lambda at: at.resolution, 8),
    "--bottleneck L": (lambda at: at.bottleneck and at.bottleneck[0], 2),
    "--bottleneck G": (lambda at: at.bottleneck and at.bottleneck[1], 1),
}


@dataclass(frozen=True)
class Grid:
    columns: list[str]
    # Each row's name, and its points by column.
    rows: dict[str, dict[str, Point]]


def varying(points: Sequence[Point]) -> list[str]:
    return [axis for axis in Coordinates.model_fields if len(grouped(points, axis)) > 1]


def describe(at: Coordinates, axes: Collection[str]) -> str:
    def word(axis: str, value: Any) -> str | None:
        return _LEFT_OUT.get(axis) if value is None or value is False else _WORDS.get(axis, "{}").format(value)

    return ", ".join(filter(None, (word(axis, value) for axis, value in at if axis in axes)))


def in_order(points: Sequence[Point]) -> list[Point]:
    """As the grid would be written out, whichever points were added later."""
    return sorted(points, key=lambda point: [(value is None, value or 0) for _, value in point.options])


def namer(points: Sequence[Point], axes: Collection[str]) -> Callable[[Point], str]:
    """Names a point by these axes, and by its prior where they do not tell priors apart, as with an edited model."""
    priors: dict[Coordinates, set[int | None]] = {}
    for point in points:
        priors.setdefault(point.options, set()).add(point.prior)
    ambiguous = any(len(indices - {None}) > 1 for indices in priors.values())

    def name(point: Point) -> str:
        prior = f"prior {point.prior}" if ambiguous and point.prior is not None else ""
        return ", ".join(filter(None, (describe(point.options, axes), prior)))

    return name


def columns(points: Sequence[Point]) -> tuple[list[str], Callable[[Point], str]]:
    """The names of the quantizers among these points, in order, and the one of each point."""
    several = len({point.options.quantizer for point in points if point.options.levels}) > 1

    def name(point: Point) -> str:
        at = point.options
        named = several or not (at.levels or at.step)
        return describe(at, QUANTIZER_AXES if named else ("levels", "step")) or "bound"

    order = sorted(points, key=lambda p: (p.options.quantizer or "", p.options.levels or 0, p.options.step or 0))
    return list(dict.fromkeys(map(name, order))), name


def grid(points: Sequence[Point]) -> Grid:
    """A column for each quantizer, and a row for each d and whatever else varies."""
    names, column = columns(points)
    row = namer(points, {"dim", "bottleneck", *varying(points)} - set(QUANTIZER_AXES))
    rows: dict[str, dict[str, Point]] = {}
    for point in in_order(points):
        rows.setdefault(row(point) or "searched", {})[column(point)] = point
    return Grid(names, rows)


def outcome(point: Point) -> str:
    return {"failed": "failed", "pending": "not run"}.get(point.status) or amount_up(point.bound or 1, point.loss)


def edge_notices(sweep: Sweep) -> list[str]:
    """Where a best point has the largest or smallest value that was tried with its model, of two or more."""
    datasets: dict[str, list[str]] = {}
    for dataset, best in sweep.bests.items():
        peers = [p for p in grouped(sweep.points, "dataset")[dataset] if p.options.model == best.options.model]
        edges = []
        for flag, (value_of, floor) in _ORDERED.items():
            value, tried = value_of(best.options), {value_of(point.options) for point in peers} - {None}
            # An axis along which the bound has stopped changing is wide enough.
            flat = any(point.bound == best.bound and value_of(point.options) != value for point in peers)
            if len(tried) > 1 and not flat and (value == max(tried) or value == min(tried) > floor):
                edges.append(f"{flag} {value} is the {'largest' if value == max(tried) else 'smallest'} tried")
        if edges:
            datasets.setdefault(", and ".join(edges), []).append(describe(best.options, DATASET_AXES))
    best_for = {edges: "The best" + f" for {'; '.join(names)}" * sweep.mixed for edges, names in datasets.items()}
    return [f"{which} lies on the grid's edge: {edges}. Try a wider grid." for edges, which in best_for.items()]
