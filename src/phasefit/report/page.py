"""The usage report as one HTML file that needs nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template

import pandas as pd

from phasefit.files import StrPath, replacing
from phasefit.report import style
from phasefit.report.timeline import add_legend, draw_timeline
from phasefit.report.usage import Rule, headline
from phasefit.units import show_bytes

_MOST_TIMELINES = 40

Advice = Mapping[str, Sequence[tuple[str, str, str]]]


def write(
    path: StrPath, rules: list[Rule], phases: pd.DataFrame, samples: pd.DataFrame, advice: Advice
) -> None:
    """`advice` gives each rule's next reservation, as (resource, amount, reason)."""
    overview = [
        [f'<a href="#rule-{index}">{escape(rule.name)}</a>', *map(escape, rule.summary.values())]
        for index, rule in enumerate(rules)
    ]
    sections = [
        f'<section id="rule-{index}"><h2>{escape(rule.name)}</h2>'
        + (_timeline(rule, phases, samples) if index < _MOST_TIMELINES else "")
        + _details(rule, advice.get(rule.name, ()))
        + "</section>"
        for index, rule in enumerate(rules)
    ]
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.substitute(
        headline=escape(headline(rules)),
        overview=_table(["rule", *rules[0].summary], overview, "amounts"),
        sections="\n".join(sections),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, "utf-8")


def _timeline(rule: Rule, phases: pd.DataFrame, samples: pd.DataFrame) -> str:
    run = rule.shown_run
    if run is None or not (phases.run_id == run.run_id).any():
        return ""
    own_phases, own_samples = (frame[frame.run_id == run.run_id] for frame in (phases, samples))
    with style.figure(width_in=8, height_in=2.9) as figure:
        draw_timeline(figure, run, own_phases, own_samples)
        add_legend(figure, own_phases, run.to_frame().T)
        drawing = style.as_svg(figure)
    caption = f"Its largest run: {run.started_at:%Y-%m-%d %H:%M} UTC, on {run.host}"
    if run.input_bytes > 0:
        caption += f", with {show_bytes(run.input_bytes)} of input"
    if run.lower_bound:
        caption += f". It did not finish ({run.status.replace('_', ' ')}), so it may need more"
    return f"<figure>{drawing}<figcaption>{escape(caption)}.</figcaption></figure>"


def _details(rule: Rule, advice: Sequence[tuple[str, str, str]]) -> str:
    parts = [f'<p class="split">{escape(split)}</p>' for split in rule.splits]
    if rule.phases:
        rows = [map(escape, phase.values()) for phase in rule.phases]
        parts += ["<h3>Phases at its largest input</h3>", _table(rule.phases[0], rows, "amounts")]
    if advice:
        rows = [map(escape, row) for row in advice]
        parts += ["<h3>What to reserve for it</h3>", _table(["", "amount", "why"], rows, "reasons")]
    return "".join(parts)


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]], kind: str) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
