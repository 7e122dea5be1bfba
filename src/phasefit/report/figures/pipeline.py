"""What the runs of the config's data sets measured: times, speed-ups and the ablation."""

from pathlib import Path

import pandas as pd

from phasefit.files import Paths
from phasefit.history import schemas
from phasefit.report import bars, dots, intervals, style
from phasefit.report.figures import timings
from phasefit.report.figures.timings import ALL, CASE
from phasefit.report.timeline import largest_runs, save_timelines
from phasefit.results import OURS
from phasefit.results.pipeline import ABLATIONS, TIMINGS


def algorithms(sources: Paths, images: Paths) -> pd.DataFrame:
    """Every run with its winning choice, beside the baselines."""
    runs = timings.read(TIMINGS, sources)
    keys = [*CASE, "system", "device", "threads", "choice"]
    numbers = timings.with_flags(bars.spread(runs, keys, "time_ms"), runs, keys)
    numbers = _with_agreement(numbers, runs)
    shown, note = timings.marked(timings.at_most_threads(numbers))
    series = "system" if shown.system.nunique() > 1 else None
    label = f"time (ms), {timings.threads_of(shown)}"
    dots.chart(images, shown, "time_ms", label, series=series, note=note)
    return numbers


def speedups(sources: Paths, images: Paths) -> pd.DataFrame:
    """Each baseline's time over ours. One whose answer differs stays out of the mean."""
    runs = timings.read(TIMINGS, sources)
    is_ours, same = runs.system == OURS, [*CASE, "threads"]
    if is_ours.all():
        return style.not_run(images, "no baseline has any of these algorithms.")
    found = intervals.paired(runs[~is_ours], runs[is_ours], same, [*same, "system"])
    found = _with_agreement(timings.with_flags(found, runs, same), runs)
    means = _means(found[found.agrees.ne(False)], ["algorithm", "processor", "threads", "system"])
    numbers = intervals.with_interval(pd.concat([found, means], ignore_index=True), "speed_up")
    shown, note = timings.marked(timings.at_most_threads(numbers))
    label = f"speed-up, {timings.threads_of(shown)}"
    dots.chart(images, shown, "speed_up", label, series="system", reference=1, note=note)
    return numbers


def ablation(sources: Paths, images: Paths) -> pd.DataFrame:
    """The time with one pattern turned off, over the autotuner's."""
    runs = timings.read(ABLATIONS, sources)
    is_whole, same = runs.without.isna(), [*CASE, "threads"]
    if is_whole.all():
        return style.not_run(images, "these algorithms have no pattern to turn off.")
    found = intervals.paired(runs[~is_whole], runs[is_whole], same, [*same, "without"])
    found, keys = timings.with_flags(found, runs, same), ["algorithm", "processor", "without"]
    means = _means(found, [*keys, "threads"])
    numbers = intervals.with_interval(pd.concat([found, means], ignore_index=True), "slowdown")
    shown, note = timings.marked(numbers.assign(dataset="without " + numbers.without))
    is_mean = ~shown.duplicated(keys, keep="last")
    dots.chart(
        images,
        shown[is_mean],
        "slowdown",
        "slowdown",
        ticks=shown[~is_mean],
        tick_label="each data set" * bool(len(means)),
        reference=1,
        note=note,
    )
    return numbers


def comparison(sources: Paths, images: Paths) -> pd.DataFrame:
    """The runs of several experiments. A run's file is EXPERIMENT/runs/KIND/ALGORITHM/DATASET."""
    runs = pd.concat(
        timings.read(TIMINGS, [path]).assign(experiment=str(Path(path).parents[3]))
        for path in sources
    )
    runs, keys = runs[runs.system == OURS], [*CASE, "experiment", "threads"]
    numbers = timings.with_flags(bars.spread(runs, keys, "time_ms"), runs, keys)
    shown, note = timings.marked(
        timings.at_most_threads(numbers, ["algorithm", "dataset", "experiment"])
    )
    dots.chart(images, shown, "time_ms", "time (ms)", series="experiment", note=note)
    return numbers


def timeline(sources: Paths, images: Paths) -> pd.DataFrame:
    runs, phases, samples = (
        schema.read(path)
        for schema, path in zip(
            (schemas.RUNS, schemas.PHASES, schemas.SAMPLES), sources, strict=True
        )
    )
    save_timelines(runs, phases, samples, *images)
    shown = largest_runs(runs)
    return pd.DataFrame(
        {
            "rule": shown.rule,
            "wall_s": shown.wall_s,
            "reserved_mib": shown.reserved_mem_bytes / 2**20,
            "peak_mib": shown.peak_mem_bytes / 2**20,
            "mean_mib": shown.mem_byte_s / shown.wall_s / 2**20,
            "reserved_threads": shown.reserved_threads,
            "mean_cores": shown.cpu_s / shown.wall_s,
        }
    )


def _with_agreement(numbers: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Add whether a baseline's answers were all like ours. It is empty if none was compared."""
    compared = runs[runs.agrees.notna()].astype({"agrees": bool})
    verdicts = compared.groupby([*CASE, "system"]).agrees.all().astype(object).reset_index()
    return numbers.merge(verdicts, how="left")


def _means(found: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the geometric means over data sets, for each processor that ran several."""
    means = intervals.averaged(found, keys)
    means = timings.with_flags(means[means.pop("datasets") > 1], found, keys)
    return means.assign(dataset=ALL)
