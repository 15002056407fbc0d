"""One figure in the house style, as SVG for a page and as PDF for a paper. Text is never read as mathtext or TeX."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
INK, FAINT = "#1c2430", "#8a94a3"
# In every PDF, so that a file of ours can be told from one of the user's.
CREATOR = "pacbound"

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    # Many venues refuse the default, Type 3 fonts.
    "pdf.fonttype": 42,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 4.5,
    "savefig.bbox": "standard",
}


@dataclass(frozen=True)
class Drawing:
    # The PDF's name, without its suffix.
    name: str
    title: str
    caption: str
    svg: str
    pdf: bytes


def draw(name: str, title: str, caption: str, paint: Callable[["Axes"], object], height: float = 3.1) -> Drawing:
    """`paint` fills the axes. The figure is one column of a paper wide, and so is legible on a phone too."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    style = _STYLE | {"svg.hashsalt": name, "axes.prop_cycle": cycler(color=COLOURS)}
    svg, pdf = io.StringIO(), io.BytesIO()
    with matplotlib.rc_context(style), warnings.catch_warnings():
        # A browser has fonts for users' names that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.2, height), layout="constrained")
        paint(figure.add_subplot())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        # The layout is most of the work, and serves both formats.
        figure.set_layout_engine(None)
        figure.savefig(pdf, format="pdf", metadata={"Creator": CREATOR, "CreationDate": None})
    return Drawing(name, title, caption, "<svg" + svg.getvalue().partition("<svg")[2], pdf.getvalue())


def label(text: str, most: int = 36) -> str:
    """A user's text, printable and short enough for a legend or a tick."""
    text = "".join(c if c.isprintable() else "?" for c in text)
    return text if len(text) <= most else text[: most // 2 - 1] + "…" + text[-(most // 2) :]
