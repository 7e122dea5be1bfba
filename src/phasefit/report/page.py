"""The usage report as one HTML file that needs nothing else."""

from importlib.resources import files

import jinja2
import pandas as pd
from markupsafe import Markup

from phasefit.files import StrPath, replacing
from phasefit.report import advice, charts, style, usage
from phasefit.report.accounts import RESOURCES
from phasefit.report.critical_path import critical_path
from phasefit.report.timeline import add_legend, draw_timeline
from phasefit.units import show_bytes, show_seconds

# Phases are drawn for this many of the costliest rules, and fixed tables have this many rows.
_MOST_TIMELINES, _MOST_ROWS = 24, 50


def write(path: StrPath, report: usage.Report, samples: pd.DataFrame, jobs: pd.DataFrame) -> None:
    """Write the page. `samples` cover each rule's shown job, and `jobs` is the `job_table`."""
    critical, is_inferred = critical_path(report.own)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(_asset("page.html")).render(
        report=report,
        totals=[
            row | {"share": resource.share_used(report.own)}
            for row, resource in zip(report.totals, RESOURCES, strict=True)
        ],
        anchors={rule.name: f"rule-{index}" for index, rule in enumerate(report.rules)},
        rules=[
            _rule(rule, report.run, samples if index < _MOST_TIMELINES else None)
            for index, rule in enumerate(report.rules)
        ],
        kills=[usage.kill_row(job) for _, job in report.kills.head(_MOST_ROWS).iterrows()],
        timeline=Markup(charts.run_timeline(report.own, critical)),
        critical=_steps(critical, report.own.started_at.min()),
        critical_time=show_seconds(critical.wall_s.sum()),
        is_inferred=is_inferred,
        # No name can end the script element that holds these.
        jobs=Markup(jobs.to_json(orient="split", index=False).replace("<", "\\u003c")),
        style=Markup(_asset("page.css")),
        script=Markup(_asset("page.js")),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, "utf-8")


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _rule(rule: usage.Rule, run: int, samples: pd.DataFrame | None) -> dict:
    rows = advice.amounts(rule.formula) if rule.formula else []
    return {
        "name": rule.name,
        "chart": Markup(charts.memory_against_input(rule, run)),
        "amounts": [dict(zip(("", "amount", "why"), row, strict=True)) for row in rows],
        "job": "" if rule.shown_job is None else _describe(rule.shown_job),
        "timeline": Markup("" if samples is None else _phase_chart(rule, samples)),
        "phases": rule.phase_table,
        "splits": rule.splits,
    }


def _steps(critical: pd.DataFrame, began: pd.Timestamp) -> usage.Table:
    """Return the longest steps of the critical path, in order."""
    return [
        {
            "rule": job.rule,
            "wildcards": job.wildcard_text,
            "began after": show_seconds((job.started_at - began).total_seconds()),
            "took": show_seconds(job.wall_s),
        }
        for job in critical.nlargest(_MOST_ROWS, "wall_s").sort_values("started_at").itertuples()
    ]


def _phase_chart(rule: usage.Rule, samples: pd.DataFrame) -> str:
    job = rule.shown_job
    if job is None or not (samples.run_id == job.run_id).any():
        return ""
    with style.figure(width_in=8, height_in=2.6) as figure:
        draw_timeline(figure, job, rule.phases, samples[samples.run_id == job.run_id])
        add_legend(figure, rule.phases, job.to_frame().T)
        return style.as_svg(figure)


def _describe(job: pd.Series) -> str:
    text = f"{job.wildcard_text}: " * bool(job.wildcard_text)
    text += f"{job.started_at:%Y-%m-%d %H:%M} UTC, on {job.host}"
    if job.input_bytes > 0:
        text += f", with {show_bytes(job.input_bytes)} of input"
    if job.lower_bound:
        text += f". It did not finish ({job.status.replace('_', ' ')}), so it may need more"
    return text + "."
