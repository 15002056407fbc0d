"""The figures of a certificate and of a sweep. None is drawn where it would have nothing to show."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import rel_entr

from pacbound.format import bounds
from pacbound.format.certificate import Certificate
from pacbound.format.messages.codebooks import Grid, Quantized
from pacbound.reporting import grids, wording
from pacbound.reporting.drawing import COLOURS, FAINT, INK, Drawing, draw, label
from pacbound.reporting.summary import Point, grouped, lowest
from pacbound.reporting.units import amount_up, is_rate, name_of
from pacbound.training.lengths import complexity_of_bits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STAR: dict[str, Any] = {"marker": "*", "ms": 14, "mfc": "#ffd23f", "mec": INK, "mew": 0.8, "ls": "", "zorder": 5}
_SHUFFLES = ("shuffle_labels", "shuffle_pixels")
_MOST_TICKS = 8


def against_dim(points: Sequence[Point], best: Point) -> Drawing | None:
    points = [point for point in points if point.dim]
    if len({point.dim for point in points}) < 2:
        return None
    series = grids.namer(points, {"model", "projector", "tune", "prior_fraction"} & set(grids.varying(points)))

    def paint(axes: "Axes") -> None:
        _curves(axes, points, series, lambda point: point.dim)
        if best.dim and best.bound:
            axes.plot(best.dim, best.bound, **_STAR)
        axes.set_xlabel("dimension d")

    caption = "The best point at each d. A larger subspace fits better, and costs more bits. The star is the best."
    caption += " A bar spans that point's seeds." * ("seed" in grids.varying(points))
    return draw("bound-against-d", "Bound and error against d", caption, paint)


def against_n(points: Sequence[Point]) -> Drawing | None:
    if len(grouped(points, "train_size")) < 2:
        return None
    series = grids.namer(points, {"model", *_SHUFFLES} & set(grids.varying(points)))
    # A prior split is spent from the same examples, so a subset's size is that of its largest n.
    sizes = {size: size or max(p.n or 0 for p in group) for size, group in grouped(points, "train_size").items()}

    def paint(axes: "Axes") -> None:
        _curves(axes, points, series, lambda point: sizes[point.options.train_size])
        axes.set_xlabel("examples n")

    return draw("bound-against-n", "The bound against n", "The best point on each seeded, uniform subset.", paint)


def shuffles(points: Sequence[Point]) -> Drawing | None:
    """At the largest size for which there is something to compare."""
    sizes = sorted(grouped(points, "train_size").items(), key=lambda item: -(item[0] or np.inf))
    compared = next((group for _, group in sizes if len(grouped(group, "dataset")) > 1), None)
    if compared is None:
        return None
    datasets = sorted(grouped(compared, "dataset").items())
    models = list(grouped(compared, "model"))

    def paint(axes: "Axes") -> None:
        width = 0.8 / len(models)
        for index, model in enumerate(models):
            groups = {x: grouped(group, "model").get(model) for x, (_, group) in enumerate(datasets)}
            found = {x - 0.4 + (index + 0.5) * width: lowest(group).bound or 1 for x, group in groups.items() if group}
            bars = axes.bar(list(found), list(found.values()), width * 0.92, label=label(model or "model searched"))
            axes.bar_label(bars, [amount_up(each, points[0].loss) for each in found.values()], fontsize=7, padding=2)
        names = (grids.describe(group[0].options, _SHUFFLES) or "as given" for _, group in datasets)
        axes.set_xticks(range(len(datasets)), [name.replace(", ", ",\n") for name in names])
        _scale(axes, points[0].loss, "bound")
        _legend(axes)

    caption = (
        "Each model's best bound. Random labels cannot be compressed, and shuffled pixels take away what a "
        "convolution relies on."
    )
    return draw("shuffles", "With the data shuffled", caption, paint)


def heat_map(points: Sequence[Point], best: Point) -> Drawing | None:
    points = [point for point in points if point.options.dim]
    (names, column), rows = grids.columns(points), sorted(grouped(points, "dim").items())
    if len(rows) * len(names) < 2:
        return None
    cells = {
        (x, y): lowest(found)
        for y, (_, group) in enumerate(rows)
        for x, name in enumerate(names)
        if (found := [point for point in group if column(point) == name])
    }
    values = np.full((len(rows), len(names)), np.nan)
    for (x, y), point in cells.items():
        values[y, x] = point.bound
    shade = (np.nanmax(values) - values) / (np.nanmax(values) - np.nanmin(values) or 1)

    def paint(axes: "Axes") -> None:
        from matplotlib.patches import Rectangle

        axes.pcolormesh(shade, cmap="Blues", vmin=-0.1, vmax=1.15, edgecolors="white", linewidth=1.5)
        for (x, y), point in cells.items():
            style = {"color": "white" if shade[y, x] > 0.6 else INK, "weight": "bold" if point == best else "normal"}
            size = min(9, 42 / len(names), 130 / len(rows))
            axes.text(x + 0.5, y + 0.5, grids.outcome(point), style, size=size, ha="center", va="center")
            if point == best:
                axes.add_patch(Rectangle((x, y), 1, 1, fill=False, ec="#ffd23f", lw=3, clip_on=False))
        ticks = [name.replace(", ", "\n") for name in names]
        axes.set_xticks(np.arange(len(names)) + 0.5, ticks, rotation=90 * (len(names) > 6))
        axes.set_yticks(np.arange(len(rows)) + 0.5, [f"{dim:,}" for dim, _ in rows])
        axes.set_ylabel("dimension d")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    others = set(grids.varying(points)) - {"dim", *grids.QUANTIZER_AXES}
    caption = "Darker is tighter." + " Each cell is the best over the other axes." * bool(others)
    return draw("heat-map", "The bound by d and L", caption, paint)


def trade_off(best: Certificate, points: Sequence[Point] = ()) -> Drawing | None:
    """Contours hold for one n and for a rate, so only the points that share the best's n are shown."""
    if best.mean_loss:
        return None
    shown = [(point.bits or 2, point.train_error or 0.0) for point in points if point.n == best.n]
    lengths, errors = np.array([(best.message.bits, best.train_error), *shown]).T
    longest, highest = max(1.25 * lengths.max(), 16), min(1.0, max(1.3 * errors.max(), best.bound))
    x = np.linspace(2, longest, 60)
    budget = np.array([complexity_of_bits(length, best.delta) for length in x]) / best.n
    ends = [bounds.catoni(q * best.n, best.n, c * best.n) for q, c in ((0, budget[0]), (highest, budget[-1]))]

    def paint(axes: "Axes") -> None:
        from matplotlib.ticker import MaxNLocator

        # A bound of p is reached where kl(q || p) equals the budget, for a train error q below p.
        for p in (p for p in MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(*ends) if 0 < p < 1):
            q = np.linspace(p, 0, 200)
            y = np.interp(budget, rel_entr(q, p) + rel_entr(1 - q, 1 - p), q, right=np.nan)
            if len(inside := np.flatnonzero(y < 0.96 * highest)) > 2:
                axes.plot(x, y, color=FAINT, lw=0.7)
                at, box = (
                    inside[-1] if y[inside[-1]] > highest / 8 else inside[2],
                    {"fc": "white", "ec": "none", "pad": 1},
                )
                axes.text(x[at], y[at], f"{100 * p:g}%", color="#566173", size=7, ha="center", va="center", bbox=box)
        axes.plot(lengths[1:], errors[1:], "o", color=COLOURS[0], alpha=0.8, clip_on=False)
        axes.plot(lengths[0], errors[0], **_STAR)
        axes.set(xlim=(0, longest), xlabel="message length in bits")
        _scale(axes, best.loss, "train error")
        axes.set_ylim(0, highest)
        axes.grid(False)

    caption = f"Along each line the bound is the same, for n = {best.n:,}. The star is the certificate on this page."
    return draw("bits-against-error", "Bits against error", caption, paint)


def training_curve(certificate: Certificate) -> Drawing | None:
    curve = certificate.training.get("curve")
    errors = (
        [error for error in curve if isinstance(error, float) and 0 <= error < 1e31] if isinstance(curve, list) else []
    )
    if len(errors) < 2:
        return None

    def paint(axes: "Axes") -> None:
        from matplotlib.ticker import MaxNLocator

        axes.plot(range(1, len(errors) + 1), errors, color=COLOURS[0], label="while training")
        axes.axhline(certificate.train_error, color=COLOURS[1], ls="--", label="as it is sent")
        axes.axhline(certificate.bound, color=INK, lw=1, label="bound")
        axes.set_xlabel("epoch" if "lr" in certificate.training else "round of L-BFGS")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _scale(axes, certificate.loss)
        axes.legend()

    caption = "A curve that is still falling wants more epochs. The step up to the dashed line is what rounding cost."
    return draw("training", "The error in training", caption, paint)


def where_the_bits_went(certificate: Certificate) -> Drawing:
    parts, total = wording.message_parts(certificate), certificate.message.bits

    def paint(axes: "Axes") -> None:
        bars = axes.barh([label(name) for name in parts], list(parts.values()), 0.6)
        axes.bar_label(bars, [f"{count:,} ({count / total:.0%})" for count in parts.values()], padding=4)
        axes.set(xlim=(0, 1.35 * total), xlabel="bits")
        axes.invert_yaxis()

    caption = f"The message has {total:,} bits."
    if certificate.dim:
        caption += f" That is {total / certificate.dim:.2f} for each of its {certificate.dim:,} coordinates."
    return draw("bits", "Where the bits went", caption, paint, height=2.3)


def codebook(certificate: Certificate) -> Drawing | None:
    if not isinstance(quantized := getattr(certificate.message.decoded(), "quantized", None), Quantized):
        return None
    values = quantized.codebook.values.astype(float)
    counts = np.bincount(quantized.symbols, minlength=len(values))

    def paint(axes: "Axes") -> None:
        axes.vlines(values, 0, counts, color=COLOURS[0], lw=2)
        axes.plot(values, counts, "o")
        axes.set(xlabel="value", ylabel="coordinates", ylim=(0, 1.1 * counts.max()))
        axes.grid(axis="y")

    kind = "a uniform grid" if isinstance(quantized.codebook, Grid) else "a table"
    caption = f"How often each of the {len(values)} values of {kind} is used. Common values cost fewer bits."
    return draw("codebook", "The codebook", caption, paint, height=2.3)


def _curves(axes: "Axes", points: Sequence[Point], series: Callable[[Point], str], x: Callable[[Point], Any]) -> None:
    """For each series, the bound and train error of its best point at each x. Only the tightest series are shown."""
    lines: dict[str, dict[int, list[Point]]] = {}
    for point in sorted(points, key=lambda point: point.bound or 1):
        lines.setdefault(series(point), {}).setdefault(x(point), []).append(point)
    for (name, line), colour in zip(lines.items(), COLOURS, strict=False):
        xs = sorted(line)
        bests = [lowest(line[value]) for value in xs]
        name = label(name or "as given", 26) if len(lines) > 1 else "bound"
        axes.plot(xs, np.array([point.bound for point in bests]), "o-", color=colour, label=name)
        axes.plot(xs, np.array([point.train_error for point in bests]), "o--", color=colour, mfc="white", lw=1)
        for value, best in zip(xs, bests, strict=True):
            seeds = [
                p.bound or 1
                for p in line[value]
                if p.options.model_copy(update={"seed": best.options.seed}) == best.options
            ]
            axes.vlines(value, min(seeds), max(seeds), color=colour, lw=5, alpha=0.3)
    axes.plot([], [], "o--", color=FAINT if len(lines) > 1 else COLOURS[0], mfc="white", lw=1, label="train error")
    ticks = sorted(set(map(x, points)))
    # Values that a search found may lie too close together to be labelled.
    apart = ticks[:1]
    for tick in ticks[1:]:
        if tick / apart[-1] >= (ticks[-1] / ticks[0]) ** (1 / _MOST_TICKS):
            apart.append(tick)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(apart, [f"{tick:,}" for tick in apart])
    _scale(axes, points[0].loss)
    _legend(axes)


def _scale(axes: "Axes", loss: str, name: str = "") -> None:
    axes.set_ylabel(name or name_of(loss))
    if is_rate(loss):
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        axes.set_ylim(0, min(1.08, 1.05 * axes.get_ylim()[1]))
    else:
        axes.yaxis.set_major_formatter("{x:,g}")
    axes.grid(axis="y")


def _legend(axes: "Axes") -> None:
    # matplotlib leaves out a label that begins with an underscore, as a user's file may.
    handles: list[Any] = [
        *(line for line in axes.lines if not str(line.get_label()).startswith("_child")),
        *axes.containers,
    ]
    names = [f" {handle.get_label()}" for handle in handles]
    columns = 3 if max(map(len, names)) < 14 else 2
    axes.legend(handles, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2)
