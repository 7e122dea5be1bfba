"""Chooses the columns that hold an edge's source, target and weight.

Names are compared without case or punctuation, so `From Node` and `from_node` are the same. Ends
that have no usual name are the first columns left after any key or row label:

    id,src,dst,cost      the usual names: columns 1, 2 and 3
    index,giver,taker    in order, after the row label: columns 1 and 2
    a,b,km,minutes       refused, since either of two columns could be the weight
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from phasefit.datasets.reading import Reading, listed, shown
from phasefit.errors import InputError

Columns = Sequence[str | int] | None
Kind = Literal["whole", "real", "text"]  # What a column holds.

_AFFIX = "(node|vertex)?(id)?"
_SOURCE = f"{_AFFIX}(source|src|from|origin|start|u){_AFFIX}"
_TARGET = f"{_AFFIX}(target|tgt|dst|dest|destination|to|end|v){_AFFIX}"
_WEIGHTS = "(edge)?weight.*|w", "(cost|length|distance).*|dist|value"
_PAIRS = (
    *(("row", "col(umn)?"), ("a", "b"), ("i", "j"), ("ego", "alter"), ("citing", "cited")),
    *(("follower.*", "follow(ee|ed).*"), ("sender(id)?", "(recipient|receiver)(id)?")),
)
_ROW_LABEL = "|index|row(names)?|(edge|link|row)id|unnamed0[0-9]*|(index)?level0"
_KEY = "(edge|link|row|record)?(id|key|no|nr|number)|edge|link|pk|[of]id"
_NO_WEIGHT = ".*id|key|timestamp|ts|unixts|date|year|type|label"
HOW_TO_CHOOSE = "Give the source, target and weight with the columns option (--columns)."


def is_header(asked: Columns, names: Sequence[str]) -> bool:
    """Whether a row has the names of the ends that were asked for, or else their usual names."""
    ends = [name for name in (asked or ())[:2] if not str(name).isdecimal()]
    return all(name in names for name in ends) if ends else names_both_ends(names)


def names_both_ends(names: Sequence[str]) -> bool:
    names = names[:1000]
    return bool(matching(_SOURCE, names) and matching(_TARGET, names))


def pair(names: Sequence[str]) -> list[int]:
    """Return two columns whose names form a pair, as node1 and node2 do, or else []."""
    plain = [_normalized(name) for name in names[:100]]
    for at, name in enumerate(plain):
        second, third = {"1": ("2", "3"), "a": ("b", "c")}.get(name[-1:], ("?", "?"))
        stem = name[:-1]
        if stem and stem + second in plain and not {stem + third, stem + "0"} & set(plain):
            return [at, plain.index(stem + second)]
    for patterns in _PAIRS:
        if all(both := [matching(pattern, names) for pattern in patterns]) and "c" not in plain:
            return [found[0] for found in both]
    return []


def by_header(
    names: Sequence[str], kinds: Sequence[Kind], indexed: bool = False
) -> tuple[int, ...]:
    """Return the positions of the source, the target and any weight, given the columns' names.

    `indexed` says that the first column's values number the rows.
    """
    named = [matching(pattern, names) for pattern in (_SOURCE, _TARGET)]
    weight = usual_weights(names)
    for candidates in (*named, weight):
        _require_at_most_one(candidates, names)
    paired = [] if any(named) else [column for column in pair(names) if column not in weight]
    labels = [x for x in matching(_ROW_LABEL, names) if len(names) > 2 and x not in paired]
    key = matching(_KEY, names[:1]) if len(names) > 2 else []
    if len(paired) == 2 and (labels or key or paired[0] == 0):
        named = [paired[:1], paired[1:]]
    elif key and not any(named) and (indexed or matching(".+id", names) == [1, 2]):
        labels += key
    elif key and len(names) == 3 and kinds[1] == kinds[2] and not any((*named, weight, labels)):
        raise InputError(f"{shown(names[0])} may number edges or vertices. {HOW_TO_CHOOSE}")
    if len(names) > 3 or all(named):
        labels += key
    taken = {*labels, *named[0], *named[1], *weight}
    free = [column for column in range(len(names)) if column not in taken]
    ends = [found[0] if found else free.pop(0) for found in named if found or free]
    others = [column for column in free if kinds[column] != "text"]
    # Names at one end and numbers at the other are accepted only if no other column could be meant.
    mixed = [kinds[end] for end in ends].count("text") == 1 and not all(named)
    if len(ends) < 2 or (mixed and (others or key or "real" in (kinds[end] for end in ends))):
        raise InputError(f"its columns {listed(names)} name no source and target. {HOW_TO_CHOOSE}")
    if not weight:
        weight = [column for column in others if not matching(_NO_WEIGHT, [names[column]])]
        _require_at_most_one(weight, names)
    return (*ends, *weight)


def by_request(wanted: Sequence[str | int], names: Sequence[str]) -> tuple[int, ...]:
    """Return the positions of the columns that the user gave by name or by position."""
    return tuple(_position(column, names) for column in wanted)


def usual_weights(names: Sequence[str]) -> list[int]:
    return next((found for pattern in _WEIGHTS if (found := matching(pattern, names))), [])


def names_two_kinds(source: str, target: str) -> bool:
    """Whether the names suggest a bipartite graph of people and things, as user and item do."""
    people = "(user|customer|member|author|actor|person)(id)?"
    things = "(item|movie|film|product|book|song|track|artist|paper|business|group)(id)?"
    return bool(matching(people, [source, target]) and matching(things, [source, target]))


def record(
    reading: Reading, columns: Sequence[int], names: Sequence[str], present: Iterable[int]
) -> None:
    """Note which columns were chosen, and which others of those `present` were left out."""

    def called(column: int) -> str:
        return shown(names[column]) if names[column] else f"column {column}"

    roles = zip(("source", "target", "weight"), columns, strict=False)
    reading.facts.append(", ".join(f"{role} {called(column)}" for role, column in roles))
    unused = [called(column) for column in present if column not in columns]
    reading.left_out += unused if len(unused) < 14 else [*unused[:12], f"{len(unused) - 12} more"]


def matching(pattern: str, names: Sequence[str]) -> list[int]:
    """Return the columns whose normalised names match a pattern."""
    return [column for column, name in enumerate(names) if re.fullmatch(pattern, _normalized(name))]


def _position(column: str | int, names: Sequence[str]) -> int:
    if column in names:
        return names.index(column)
    if str(column).isdecimal() and int(column) < len(names):
        return int(column)
    present = f"the columns {listed(names)}" if any(names) else f"{len(names)} unnamed columns"
    raise InputError(f"there is no column {column!r} among {present}. Positions count from 0.")


def _require_at_most_one(columns: list[int], names: Sequence[str]) -> None:
    if len(columns) > 1:
        candidates = " and ".join(shown(names[column]) for column in columns[:6])
        raise InputError(f"it is unclear which of the columns {candidates} to use. {HOW_TO_CHOOSE}")


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
