"""Which columns of a table hold an edge's source, target and weight."""

import re
from collections.abc import Sequence

from phasefit.errors import InputError

Columns = Sequence[str | int] | None

_AFFIX = "(node|vertex)?(id)?"
_SOURCE = re.compile(f"{_AFFIX}(source|src|from|origin|start|u){_AFFIX}")
_TARGET = re.compile(f"{_AFFIX}(target|tgt|dst|dest|destination|to|end|v){_AFFIX}")
_WEIGHTS = [
    re.compile(names) for names in ("(edge)?weight.*|w", "(cost|length|distance).*|dist|value")
]
_ROW_LABEL = re.compile("|index|row|edgeid|unnamed0|indexlevel0")
_NO_WEIGHT = re.compile(".*id|key|timestamp|ts|unixts|date|year|type|label")
HOW_TO_CHOOSE = "Give the source, target and weight columns with the columns option."


def names_both_ends(names: Sequence[str]) -> bool:
    return bool(_matching(_SOURCE, names) and _matching(_TARGET, names))


def by_header(names: Sequence[str], numeric: Sequence[bool]) -> tuple[int, ...]:
    """Columns by their usual names, or else in order. `numeric` tells which hold numbers."""
    labels = _matching(_ROW_LABEL, names) if len(names) > 2 else []
    if len(names) > 3 and _plain(names[0]) == "id":
        labels.append(0)
    free = [column for column in range(len(names)) if column not in labels]
    if len(free) < 2:
        free = list(range(len(names)))
    named = [_matching(pattern, names) for pattern in (_SOURCE, _TARGET)]
    weight = next((found for pattern in _WEIGHTS if (found := _matching(pattern, names))), [])
    for rivals in (*named, weight):
        _refuse_rivals(rivals, names)
    unnamed = [column for column in free if column not in (*named[0], *named[1], *weight)]
    if len(unnamed) < named.count([]):
        raise InputError(f"its columns {list(names)} name no source and target. {HOW_TO_CHOOSE}")
    ends = [found[0] if found else unnamed.pop(0) for found in named]
    if not weight:
        excluded = _matching(_NO_WEIGHT, names)
        weight = [column for column in unnamed if numeric[column] and column not in excluded]
        _refuse_rivals(weight, names)
    return (*ends, *weight)


def by_request(wanted: Sequence[str | int], names: Sequence[str]) -> tuple[int, ...]:
    if isinstance(wanted, str) or len(wanted) not in (2, 3):
        raise InputError("columns must list the source, the target and, if any, the weight")
    return tuple(_position(column, names) for column in wanted)


def _position(column: str | int, names: Sequence[str]) -> int:
    if column in names:
        return names.index(column)
    if str(column).isdecimal() and int(column) < len(names):
        return int(column)
    present = f"the columns {list(names)}" if any(names) else f"{len(names)} unnamed columns"
    raise InputError(f"there is no column {column!r} among {present}. Positions count from 0.")


def _refuse_rivals(columns: list[int], names: Sequence[str]) -> None:
    if len(columns) > 1:
        rivals = " and ".join(repr(names[column]) for column in columns)
        raise InputError(f"it is unclear which of the columns {rivals} to use. {HOW_TO_CHOOSE}")


def _matching(pattern: re.Pattern[str], names: Sequence[str]) -> list[int]:
    return [column for column, name in enumerate(names) if pattern.fullmatch(_plain(name))]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
