"""An analysis as a page: the network beside its own initialisation, and the diagnostics beside the certified bound."""

import math
from typing import TYPE_CHECKING

from pacbound.analysis.records import NOTICE, Analysis, NetworkMeasures, Sensitivity, Spread
from pacbound.reporting import analysis_tables as tables
from pacbound.reporting.drawing import COLOURS, FAINT, Drawing, draw, label
from pacbound.reporting.percentages import percent_up
from pacbound.reporting.shell import Block, Figures, Notice, Section, TextTable, Tiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def page(analysis: Analysis) -> tuple[str, str, list[Section]]:
    """The title, the lead and the sections, as `shell.write` takes them."""
    sections = [Section("", [_tiles(analysis), Notice(NOTICE)]), *tables.analysis_sections(analysis)]
    if sensitivity := analysis.sensitivity:
        drawings = [_by_layer(sensitivity, *quantity) for quantity in tables.QUANTITIES]
        blocks: list[Block] = [
            "Each dot is the median over the examples. Its line runs to the worst case on the 1 - zeta fraction, and "
            "the cross is the worst case of all. A value that is infinite or undefined is not drawn.",
            Figures([*filter(None, drawings), _margins(sensitivity)]),
        ]
        sections.insert(1, Section("The network beside its initialisation", blocks))
        sections.insert(3, Section("The same layers at initialisation", [tables.layer_table(sensitivity.initial)]))
        sections.insert(4, Section("Inter-layer cushions", _pairs(sensitivity)))
    return f"{analysis.model} on {analysis.dataset}", tables.lead(analysis), sections


def _tiles(analysis: Analysis) -> Tiles:
    items = [("Certified bound", percent_up(analysis.certified.bound) if analysis.certified else "none")]
    if analysis.rademacher and (value := analysis.rademacher.whole.theorem.get("covering")) is not None:
        items.append(("Theorem 6.8 (diagnostic)", f"{value:.1%}"))
    if analysis.sensitivity:
        trained = analysis.sensitivity.trained
        items.append(("Margin loss (diagnostic)", f"{trained.margin_loss:.1%}"))
        items.append(("Theorem 6.3 (diagnostic)", tables.number(trained.theorem.value)))
    return Tiles(items)


def _both(sensitivity: Sensitivity) -> list[tuple[NetworkMeasures, str, str]]:
    return [(sensitivity.trained, "trained", COLOURS[0]), (sensitivity.initial, "initial", COLOURS[1])]


def _drawn(values: list[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _by_layer(sensitivity: Sensitivity, field: str, title: str, better: str) -> Drawing | None:
    layers = sensitivity.trained.layers
    if all(getattr(layer, field).median is None for layer in layers):
        return None

    def paint(axes: "Axes") -> None:
        for shift, (network, name, colour) in zip((-0.1, 0.1), _both(sensitivity), strict=True):
            spreads: list[Spread] = [getattr(layer, field) for layer in network.layers]
            x, medians = [i + shift for i in range(len(spreads))], _drawn([s.median for s in spreads])
            axes.vlines(x, medians, _drawn([s.kept for s in spreads]), color=colour)
            axes.plot(x, _drawn([s.worst for s in spreads]), "x", color=colour)
            axes.plot(x, medians, "o", color=colour, label=name)
        names = [label(f"{layer.name} {layer.type.removeprefix('Compressed')}", 20) for layer in layers]
        crowded = len(names) * max(map(len, names)) > 50
        axes.set_xticks(range(len(layers)), names, rotation=45 * crowded, ha="right" if crowded else "center")
        axes.set(xlabel="layer", xlim=(-0.5, len(layers) - 0.5), ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.grid(axis="y")
        axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1))

    return draw(field.replace("_", "-"), title, f"{better} is better for compression. A diagnostic.", paint, 2.6)


def _margins(sensitivity: Sensitivity) -> Drawing:
    def paint(axes: "Axes") -> None:
        axes.axvline(0, color=FAINT, linewidth=0.8)
        for network, name, colour in _both(sensitivity):
            axes.plot(_drawn(list(network.margins)), range(len(network.margins)), color=colour, label=name)
        axes.set(xlabel="margin / largest output length", ylabel="margin loss (%)", ylim=(0, 100))
        axes.grid(axis="y")
        axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1))

    return draw("margins", "Margins", "The share of the examples with at most this margin. A diagnostic.", paint, 2.6)


def _pairs(sensitivity: Sensitivity) -> list[Block]:
    trained, initial = (
        {
            f"{layer.name} to {later}": tables.number(spread.kept)
            for layer in network.layers
            for later, spread in layer.interlayer_cushions.items()
        }
        for network, _, _ in _both(sensitivity)
    )
    rows = [(pair, value, initial.get(pair, "-")) for pair, value in trained.items()]
    return [TextTable(("Layers", "Trained", "Initial"), rows)] if rows else []
