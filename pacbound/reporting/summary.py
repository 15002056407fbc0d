"""What a sweep found: the content of sweep.json and sweep.csv."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, computed_field, model_validator

from pacbound.format.certificate import Amount, Certificate
from pacbound.format.support.records import Count, Document, Record
from pacbound.reporting.spreadsheet import to_csv
from pacbound.reporting.units import amount_up

SUMMARY, SPREADSHEET, PAGE, FIGURES, POINTS = "sweep.json", "sweep.csv", "report.html", "figures", "points"
# The axes that change which examples are certified. No best is chosen across them.
DATASET_AXES = ("train_size", "shuffle_labels", "shuffle_pixels")


class Coordinates(Record):
    """A place on the grid. None: left out, and so searched or not applicable. The outermost axis comes first."""

    train_size: int | None = None
    shuffle_labels: bool = False
    shuffle_pixels: bool = False
    prior_fraction: float | None = None
    model: str | None = None
    bottleneck: tuple[int, int] | None = None
    seed: int = 0
    tune: str | None = None
    resolution: int | None = None
    projector: str = "kron-product"
    dim: int | None = None
    quantizer: str | None = None
    levels: int | None = None
    step: float | None = None

    @property
    def dataset(self) -> str:
        """Names the dataset's identity within a folder, as in full or n1000-shuffled-labels."""
        size = f"n{self.train_size}" if self.train_size else "full"
        return size + "-shuffled-labels" * self.shuffle_labels + "-shuffled-pixels" * self.shuffle_pixels


class Point(Record):
    """A place on the grid, and once it is done, the main figures of its certificate."""

    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    options: Coordinates
    status: Literal["done", "failed", "pending"] = "pending"
    error: str | None = None
    # The index, in priors.json, that the message pays for.
    prior: Count | None = None
    loss: str = Field(default="zero-one", exclude_if=lambda loss: loss == "zero-one")
    bound: Amount | None = None
    train_error: Amount | None = None
    test_error: Amount | None = None
    bits: Count | None = None
    n: Count | None = None
    # As they were asked for, or else as the search found them.
    model: str | None = None
    dim: Count | None = None
    levels: Count | None = None
    seconds: float | None = None
    # Relative to the folder.
    certificate: str | None = None

    @model_validator(mode="after")
    def _has_its_figures(self) -> Self:
        if self.status == "done" and None in (self.bound, self.dim, self.levels):
            raise ValueError("a point that is done has a bound, a dim and levels")
        return self

    @property
    def path(self) -> str:
        return f"{POINTS}/{self.name}.json"

    def finished(self, certificate: Certificate, prior: int | None) -> Self:
        figures = {
            name: getattr(certificate, name) for name in ("loss", "bound", "train_error", "test_error", "n", "seconds")
        }
        shape = {name: getattr(self.options, name) or getattr(certificate, name) for name in ("model", "dim", "levels")}
        where = {"status": "done", "error": None, "prior": prior, "certificate": self.path}
        return self.model_copy(update={**figures, **shape, **where, "bits": certificate.message.bits})


class Sweep(Document, extra="ignore"):
    """Every point of a folder, those of earlier grids included."""

    called = "sweep"
    way_out = "The sweep's own command writes it again once it is deleted, and keeps the finished points."

    points: tuple[Point, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def best(self) -> Point | None:
        """The point with the lowest bound. None if the points are of several datasets: see `bests`."""
        return None if self.mixed else next(iter(self.bests.values()), None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bests(self) -> dict[str, Point]:
        """The best point for each subset size and shuffle."""
        return {dataset: lowest(points) for dataset, points in grouped(self.done, "dataset").items()}

    @property
    def done(self) -> list[Point]:
        return [point for point in self.points if point.status == "done"]

    @property
    def failed(self) -> list[Point]:
        return [point for point in self.points if point.status == "failed"]

    @property
    def mixed(self) -> bool:
        return len({point.options.dataset for point in self.points if point.status != "failed"}) > 1

    def best_file(self, dataset: str) -> str:
        return f"best-{dataset}.json" if self.mixed else "best.json"

    def to_csv(self) -> str:
        results = [name for name in Point.model_fields if name not in ("options", "loss")]
        axes = [name for name in Coordinates.model_fields if name not in results]

        def cell(point: Point, name: str) -> object:
            value = getattr(point, name, None)
            value = getattr(point.options, name, None) if value is None else value
            return ",".join(map(str, value)) if isinstance(value, tuple) else value

        return to_csv(results + axes, ([cell(point, name) for name in results + axes] for point in self.points))

    def __str__(self) -> str:
        bests = (
            f"{name}: {amount_up(point.bound or 1, point.loss)} ({point.name})" for name, point in self.bests.items()
        )
        return f"{len(self.done)} of {len(self.points)} points done. Best on " + ("; ".join(bests) or "nothing")


def lowest(points: Iterable[Point]) -> Point:
    """Ties go to the smaller point and then by name, so that the order in which points finished plays no part."""
    return min(points, key=lambda point: (point.bound, point.dim, point.levels, point.name))


def grouped(points: Iterable[Point], axis: str) -> dict[Any, list[Point]]:
    groups: dict[Any, list[Point]] = {}
    for point in points:
        groups.setdefault(getattr(point.options, axis), []).append(point)
    return groups
