"""The table that ends a dry run: declared against fitted, with reasons."""

from collections import defaultdict
from collections.abc import Iterable

from phasefit.snakemake.jobs import Amounts
from phasefit.snakemake.sizing import Sizing, lacks_input


def table(sizings: Iterable[Sizing], limits: Amounts) -> str:
    """Return a line for each rule and amount, with the range over its jobs.

    The reason shown is that of the largest job.
    """
    by_rule = defaultdict(list)
    for sizing in sizings:
        by_rule[sizing.job.key.rule].append(sizing)
    rows = [("rule", "resource", "declared", "fitted", "why")]
    for rule, own in sorted(by_rule.items()):
        for name, limit in limits._asdict().items():
            declared = [getattr(sizing.job.declared, name) or 0 for sizing in own]
            if name != "threads" or max(declared) > 1:
                rows.append((rule, name, _span(declared), *_fitted(own, name, limit)))
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    line = "{{:{}}}  {{:{}}}  {{:>{}}}  {{:>{}}}  {{}}".format(*widths)
    return "\n".join(line.format(*row) for row in rows)


def _fitted(sizings: list[Sizing], name: str, limit: int | None) -> tuple[str, str]:
    """Return the fitted range and its reason, without the jobs whose input is still to be made."""
    known = [s for s in sizings if name in s.job.fixed or not lacks_input(s.job)]
    if not known:
        return "?", "its input does not exist yet"
    fitted = [getattr(sizing.fitted, name) or 0 for sizing in known]
    reason = known[fitted.index(max(fitted))].reasons.get(name, "as declared")
    if limit and max(fitted) > limit:
        fitted, reason = [min(value, limit) for value in fitted], f"{reason}; capped at {limit}"
    if len(known) < len(sizings):
        reason += "; without the jobs whose input does not exist yet"
    return _span(fitted), reason


def _span(values: list[int]) -> str:
    low, high = min(values), max(values)
    return str(high or "-") if low == high else f"{low}-{high}"
