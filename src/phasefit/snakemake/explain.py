"""The table that ends a dry run: declared against fitted, with reasons."""

from collections import defaultdict
from collections.abc import Iterable

from phasefit.snakemake.jobs import Amounts
from phasefit.snakemake.sizing import Sizing


def table(sizings: Iterable[Sizing]) -> str:
    """A range stands for the jobs of a rule; the reason is that of the largest."""
    by_rule = defaultdict(list)
    for sizing in dict.fromkeys(sizings):
        by_rule[sizing.rule.name].append(sizing)
    rows = [("rule", "resource", "declared", "fitted", "why")]
    for rule, own in sorted(by_rule.items()):
        for name in Amounts._fields:
            declared = [getattr(sizing.declared, name) or 0 for sizing in own]
            fitted = [getattr(sizing.fitted, name) or 0 for sizing in own]
            if name != "threads" or max(declared) > 1:
                reason = own[fitted.index(max(fitted))].reasons[name]
                rows.append((rule, name, _span(declared), _span(fitted), reason))
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    line = "{{:{}}}  {{:{}}}  {{:>{}}}  {{:>{}}}  {{}}".format(*widths)
    return "\n".join(line.format(*row) for row in rows)


def _span(values: list[int]) -> str:
    low, high = min(values), max(values)
    return str(high or "-") if low == high else f"{low}-{high}"
