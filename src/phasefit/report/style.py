"""One look for every figure: fit for print, safe for the colour-blind, the same bytes each time.

with figure("a.png", "a.pdf") as fig:
    fig.subplots().plot(x, y)
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatter, NullFormatter

from phasefit.files import StrPath, replacing

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, GREY = "#CC79A7", "#56B4E9", "#F0E442", "#666666"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, GREY, YELLOW)

COLUMN_IN, PAGE_IN = 3.4, 7.0  # The widths of a two-column paper.

_SETTINGS = {
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "font.size": 8,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "svg.hashsalt": "phasefit",
    "text.parse_math": False,  # Users' names stay text, dollars and all.
}
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


@contextmanager
def figure(*paths: StrPath, width_in: float = PAGE_IN, height_in: float = 3.0) -> Iterator[Figure]:
    """Yield a figure in the house style, and save it to each path (PNG, PDF or SVG) at the end."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # In a name that a user chose.
        drawn = Figure(figsize=(width_in, height_in))
        yield drawn
        _label_log_axes(drawn)
        for path in paths:
            with replacing(path) as temporary:
                drawn.savefig(temporary, metadata=_UNDATED.get(Path(path).suffix))


def as_svg(drawn: Figure) -> str:
    """The figure as an SVG element whose text the browser sets. Call it inside `figure`."""
    text = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        drawn.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _label_log_axes(drawn: Figure) -> None:
    """matplotlib writes powers of ten as maths, which is off. A formatter that was set stays."""
    for axes in drawn.get_axes():
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                axis.set_major_formatter(FuncFormatter(_short_number))
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                low, high = sorted(axis.get_view_interval())
                # Within a decade there may be no power of ten to label.
                narrow = 0 < high < 10 * low
                axis.set_minor_formatter(
                    FuncFormatter(_short_number) if narrow else NullFormatter()
                )


def _short_number(value: float, _: object) -> str:
    for scale, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= scale:
            return f"{value / scale:g}{prefix}"
    return f"{value:g}"
