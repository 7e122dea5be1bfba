"""One look for every figure: fit for print, legible in grey, and the same bytes each time.

Example:
    with figure("a.png", "a.pdf") as drawn:
        drawn.subplots().plot(x, y)
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogFormatter, NullFormatter

from phasefit.errors import InputError
from phasefit.files import Paths, StrPath, replacing

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, GREY = "#CC79A7", "#56B4E9", "#F0E442", "#666666"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, GREY, YELLOW)

# Series differ in more than their colour.
_MARKERS = "os^DvPX*"
_LINES = ("-", "--", "-.", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))
_HATCHES = ("", "", "////", "....", "xxxx", "\\\\\\\\", "----", "++++", "oo")

COLUMN_IN, PAGE_IN = 3.4, 7.0  # The widths of a two-column paper.
_FONT_SIZE = 8


@dataclass(frozen=True)
class Look:
    """What the config's `figures` may change. Figures are laid out for the defaults, and scaled."""

    width: str = "auto"  # Or "column", wherever a figure then fits the page, or "page".
    column_in: float = COLUMN_IN
    page_in: float = PAGE_IN
    height_in: float = 9.0  # The most.
    font: str = "DejaVu Sans"
    font_size: float = _FONT_SIZE


_look = ContextVar("look", default=Look())  # noqa: B039 (it is frozen)

_SETTINGS = {
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "grid.color": "#e4e4e4",
    "hatch.linewidth": 0.4,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 200,
    "svg.hashsalt": "phasefit",
    "text.parse_math": False,  # Users' names stay text, dollars and all.
}
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


@contextmanager
def using(look: Look) -> Iterator[None]:
    """Give this look to the figures that are made inside the block."""
    try:
        font_manager.findfont(
            font_manager.FontProperties(family=[look.font]), fallback_to_default=False
        )
    except ValueError:
        known = sorted({font.name for font in font_manager.fontManager.ttflist})
        raise InputError(
            f"config, figures > font: {look.font!r} is not installed. "
            f"Choose serif, sans-serif or one of {', '.join(known[:40])}."
        ) from None
    token = _look.set(look)
    try:
        yield
    finally:
        _look.reset(token)


@contextmanager
def figure(*paths: StrPath, width_in: float = PAGE_IN, height_in: float = 3.0) -> Iterator[Figure]:
    """Yield a figure in the house style, and save it to each path (PNG, PDF or SVG) at the end."""
    look = _look.get()
    column_in = look.page_in if look.width == "page" else look.column_in
    width_in = {COLUMN_IN: column_in, PAGE_IN: look.page_in}.get(width_in, width_in)
    height_in *= look.font_size / _FONT_SIZE
    # What is too tall for the page is shrunk with its text, so that no labels overlap.
    shrunk = min(look.height_in / height_in, 1) if paths else 1
    font = {"font.family": look.font, "font.size": look.font_size * shrunk}
    with matplotlib.style.context(["default", _SETTINGS, font]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # In a name that a user chose.
        drawn = Figure(figsize=(width_in, height_in * shrunk))
        yield drawn
        _label_log_axes(drawn)
        for path in paths:
            with replacing(path) as temporary:
                drawn.savefig(temporary, metadata=_UNDATED.get(Path(path).suffix))


def fits(height_in: float) -> bool:
    look = _look.get()
    return height_in * look.font_size / _FONT_SIZE <= look.height_in


def columns(panels: int, panel_height_in: float, most: int = 3) -> int:
    """How many panels go side by side, in rows that are filled as evenly as can be."""
    if _look.get().width == "column" and fits(panels * panel_height_in):
        return 1
    return -(-panels // -(-panels // most))


def width_of(columns: int) -> float:
    return PAGE_IN if columns > 1 else COLUMN_IN


def series(slot: int, **changes: Any) -> dict[str, Any]:
    """The look of a line or its markers."""
    return {
        "color": PALETTE[slot % len(PALETTE)],
        "linestyle": _LINES[slot % len(_LINES)],
        "marker": _MARKERS[slot % len(_MARKERS)],
        "markersize": 3.8,
        "markeredgecolor": "black",
        "markeredgewidth": 0.3,
        **changes,
    }


def area(slot: int) -> dict[str, Any]:
    """The look of a bar."""
    colour, hatch = PALETTE[slot % len(PALETTE)], _HATCHES[slot % len(_HATCHES)]
    return {"facecolor": colour, "hatch": hatch, "edgecolor": "black", "linewidth": 0}


def legend(drawn: Figure, handles: Sequence[Artist]) -> None:
    """A legend above the panels, where it hides no data."""
    if handles:
        longest = max(len(str(handle.get_label())) for handle in handles)
        across = max(_letters_across(drawn) // (longest + 7), 1)
        drawn.legend(handles=handles, loc="outside upper center", ncols=across, fontsize="small")


def note(drawn: Figure, text: str) -> None:
    if text:
        drawn.supxlabel(fill(text, _letters_across(drawn)), fontsize="small")


def wrapped(name: str, letters: int) -> str:
    """A name on up to three lines, broken after its underscores and colons where that helps."""
    if len(name) <= letters:
        return name
    lines = fill(re.sub("([_:])", "\\1\0 ", name), letters + 2, max_lines=3, placeholder="…")
    return re.sub("\0 ?", "", lines)  # The null marks a space that was added as a place to break.


def not_run(images: Paths, reason: str) -> pd.DataFrame:
    """Draw the reason why there is no figure, and return it in place of the numbers."""
    with figure(*images, width_in=COLUMN_IN, height_in=1) as drawn:
        drawn.text(0.5, 0.5, fill(f"Not run: {reason}", 55), ha="center", va="center")
    return pd.DataFrame({"not run": [reason]})


def _letters_across(drawn: Figure) -> int:
    return int(drawn.get_figwidth() * 150 / matplotlib.rcParams["font.size"])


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
                width_in, height_in = drawn.get_size_inches() * axes.get_position().size
                _place_ticks(axis, width_in / 0.42 if axis is axes.xaxis else height_in / 0.25)
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter(NullFormatter())


def _place_ticks(axis: Axis, room: float) -> None:
    """The finest round numbers that leave room for their labels. Powers of ten may be too few."""
    low, high = sorted(axis.get_view_interval())
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    steps: list[Any] = [*(np.arange(1, 10, by) for by in (0.1, 0.5, 1)), (1, 2, 5), (1, 3), 1]
    exponents = np.log10(decades).round()  # Where decades are skipped, 1 is among those kept.
    sparse = [decades[exponents % stride == 0] for stride in range(2, len(decades) + 1)]
    for ticks in [*(np.outer(decades, each).ravel() for each in steps), *sparse]:
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) and np.all(np.diff(np.log(ticks)) >= np.log(high / low) / (max(room, 2) + 1)):
            axis.set_major_locator(FixedLocator(ticks.tolist()))
            return


def _short_number(value: float, _: object) -> str:
    for scale, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= scale:
            return f"{value / scale:g}{prefix}"
    return f"{value:g}"
