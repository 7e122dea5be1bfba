"""What a buffer's pages, its offset and its pieces cost, with a panel for each transport."""

from textwrap import fill

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from phasefit.files import Paths
from phasefit.report import bars, style
from phasefit.results.placement import TRANSFERS

_MOSTLY = 0.9  # A buffer counts as being in hugepages if this share of it is.
_NOTHING_SENT = "there is neither an adapter nor an MPI transport to measure."


def pages(sources: Paths, images: Paths) -> pd.DataFrame:
    rows = _read(sources, "registration", "bandwidth")
    is_bandwidth = rows.study == "bandwidth"
    rows["value"] = rows.time_us.mask(is_bandwidth, rows.piece_bytes / rows.time_s / 1e9)
    rows["measure"] = is_bandwidth.map({True: "bandwidth (GB/s)", False: "registration (µs)"})
    rows["pages"] = rows.variant.map({"small": "small pages", "huge": "hugepages"})
    denied = (rows.variant == "huge") & (rows.huge_fraction < _MOSTLY)
    rows.loc[denied, "pages"] = "hugepages asked for, not given"
    numbers = _quartiles(rows, ["transport", "measure", "pages", "piece_bytes"], "value")
    panels = numbers.groupby(["transport", "measure"], sort=False)
    with style.figure(*images, **_size(len(panels))) as figure:
        for axes, ((transport, measure), own) in zip(
            bars.panels(figure, len(panels), min(len(panels), 3)), panels, strict=True
        ):
            _lines(axes, own, numbers.pages, "piece_bytes", "value")
            _sizes_along(axes, "buffer")
            if measure.startswith("registration"):
                _logarithmic(axes)
            else:
                axes.set_ylim(bottom=0)
            _label(axes, transport, measure)
        _legend(figure)
    return numbers.rename(columns={"piece_bytes": "buffer_bytes"})


def offsets(sources: Paths, images: Paths) -> pd.DataFrame:
    rows = _read(sources, "offset")
    if rows.empty:
        return style.not_run(images, _NOTHING_SENT)
    numbers = _quartiles(rows, ["transport", "piece_bytes", "offset_bytes"], "time_us")
    panels = numbers.groupby("transport", sort=False)
    with style.figure(*images, **_size(len(panels))) as figure:
        for axes, (transport, own) in zip(
            bars.panels(figure, len(panels), min(len(panels), 3)), panels, strict=True
        ):
            own = own.assign(at=own.offset_bytes.astype(str))
            _lines(axes, own, numbers.piece_bytes.map(_bytes), "at", "time_us")
            axes.tick_params(axis="x", labelrotation=90)
            axes.set_xlabel("offset in the page (bytes)")
            _label(axes, transport, "latency (µs)")
        _legend(figure)
    return numbers


def pieces(sources: Paths, images: Paths) -> pd.DataFrame:
    """A row of panels for each transport, and a column for each number of pieces."""
    rows = _read(sources, "pieces").rename(columns={"variant": "method"})
    if rows.empty:
        return style.not_run(images, _NOTHING_SENT)
    numbers = _quartiles(rows, ["transport", "pieces", "method", "piece_bytes"], "time_us")
    transports, counts = numbers.transport.unique(), sorted(numbers.pieces.unique())
    with style.figure(*images, height_in=2 * len(transports)) as figure:
        for part, transport in zip(
            figure.subfigures(len(transports), squeeze=False).flat, transports, strict=True
        ):
            part.suptitle(transport, x=0.01, ha="left", fontsize="medium", fontweight="bold")
            row = part.subplots(1, len(counts), sharey=True, squeeze=False)[0]
            for axes, count in zip(row, counts, strict=True):
                own = numbers[(numbers.transport == transport) & (numbers.pieces == count)]
                _lines(axes, own, numbers.method, "piece_bytes", "time_us")
                _sizes_along(axes, f"each of {count} pieces")
            _logarithmic(row[0])
            row[0].set_ylabel("latency (µs)")
        _legend(figure)
    return numbers


def _read(sources: Paths, *studies: str) -> pd.DataFrame:
    rows = TRANSFERS.read(*sources)
    return rows[rows.study.isin(studies)].assign(time_us=lambda own: own.time_s * 1e6)


def _quartiles(rows: pd.DataFrame, keys: list[str], value: str) -> pd.DataFrame:
    """Return medians and quartiles. Microsecond timings have outliers that would dwarf a range."""
    grouped = rows.groupby(keys, sort=False)[value]
    columns = {value: 0.5, "low": 0.25, "high": 0.75}
    return pd.DataFrame({name: grouped.quantile(q) for name, q in columns.items()}).reset_index()


def _size(panels: int) -> dict[str, float]:
    width_in = style.COLUMN_IN if panels == 1 else style.PAGE_IN
    return {"width_in": width_in, "height_in": 2.3 * -(-panels // 3)}


def _lines(axes: Axes, numbers: pd.DataFrame, series: pd.Series, x: str, y: str) -> None:
    """Draw a line for each series. `series` covers all panels, so that a series has one style."""
    for name, own in numbers.groupby(series, sort=False):
        look = style.series(list(series.unique()).index(name), markersize=2.5)
        (line,) = axes.plot(own[x], own[y], label=name, **look)
        axes.fill_between(own[x], own.low, own.high, color=line.get_color(), alpha=0.15, lw=0)
    axes.grid(axis="y")


def _logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _sizes_along(axes: Axes, label: str) -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_locator(LogLocator(base=16))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: _bytes(size)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(label)


def _label(axes: Axes, transport: str, measure: str) -> None:
    axes.set_title(fill(transport, 26))
    axes.set_ylabel(measure)


def _legend(figure: Figure) -> None:
    lines = {line.get_label(): line for axes in figure.get_axes() for line in axes.lines}
    style.legend(figure, list(lines.values()))


def _bytes(size: float) -> str:
    power = min(2, max(int(size).bit_length() - 1, 0) // 10)
    return f"{size / 1024**power:g} {('B', 'KiB', 'MiB')[power]}"
