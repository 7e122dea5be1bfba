"""Graph algorithms as a few scalar functions, which know nothing of how they are scheduled.

Every vertex holds one value of the program's `dtype`. An iteration sends a message along each
edge that leaves an active vertex, and folds it into the value at the other end:

    values[v] = combine(values[v], emit(values[u], weight))

Messages arrive in any order, from many threads, so `combine` must be commutative and
associative. The back ends derive the plain and the atomic update from it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from phasefit.errors import InputError

Function = Callable[..., Any]
Signature = tuple[tuple[np.dtype, ...], np.dtype]

_VALUE_TYPES = ("int32", "int64", "float32", "float64")
_BOOL, _INDEX, _REAL = np.dtype(bool), np.dtype(np.int32), np.dtype(np.float64)


@dataclass(frozen=True, kw_only=True)
class Program:
    """What all kinds of program share. An unweighted edge has weight 1."""

    name: str
    dtype: Any
    emit: Function
    combine: Function

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", np.dtype(self.dtype))
        if self.dtype.name not in _VALUE_TYPES:
            raise InputError(
                f"{self.name}: dtype must be one of {', '.join(_VALUE_TYPES)}, not {self.dtype}"
            )

    @property
    def spreads_labels(self) -> bool:
        return False

    @property
    def result_dtype(self) -> np.dtype:
        return np.dtype(np.int64) if self.spreads_labels else self.dtype

    def signatures(self) -> dict[str, Signature]:
        """The argument and result types of each of the program's functions, by attribute name."""
        value = self.dtype
        return {"emit": ((value, _REAL), value), "combine": ((value, value), value)}


@dataclass(frozen=True, kw_only=True)
class Traversal(Program):
    """A program that spreads from a frontier until nothing changes.

    `start(vertex, is_source)` gives the first values, and `active(value)` says whether a vertex
    with that value has anything to send. The first frontier is the source, or without a source
    every active vertex.
    """

    start: Function
    active: Function

    def signatures(self) -> dict[str, Signature]:
        return super().signatures() | {
            "start": ((_INDEX, _BOOL), self.dtype),
            "active": ((self.dtype,), _BOOL),
        }


@dataclass(frozen=True, kw_only=True)
class Search(Traversal):
    """A traversal in which a vertex's first message makes it active and settles it for good.

    A message that is not itself an active value is dropped. The others of one iteration must be
    equal, as any of them may be the first, and a repeated message must change nothing.
    """


@dataclass(frozen=True, kw_only=True)
class Relaxation(Traversal):
    """A traversal in which an active vertex sends again whenever its value changes.

    `combine` picks the better of two values, so a repeated message does no harm. With
    `priority(value)`, vertices wait until a window that moves up through the priorities reaches
    them; a better value must not have a higher priority.

    `labels` declares that each vertex starts with its own number, which travels unchanged along
    and against the edges, and that the least wins. The engine may then link trees instead of
    sending messages, and the result holds the graph's ids.
    """

    priority: Function | None = None
    labels: bool = False

    @property
    def spreads_labels(self) -> bool:
        return self.labels

    def signatures(self) -> dict[str, Signature]:
        ordered = {"priority": ((self.dtype,), _REAL)} if self.priority else {}
        return super().signatures() | ordered


@dataclass(frozen=True, kw_only=True)
class RoundTrip(Traversal):
    """For each source, a traversal out level by level, and a return against the edges.

    Going out, a vertex starts at `identity`, which is not active, and combines all the messages
    of the iteration that first reaches it. Coming back, the deepest level first, it combines into
    `total` the replies of its neighbours one level deeper, and itself replies
    `reply(value, total)`. The result sums `score(value, total)` over every source but the vertex
    itself. Edge weights play no part: `emit` always sees 1, and keeps `identity` as it is.
    """

    identity: float
    reply: Function
    score: Function

    @property
    def result_dtype(self) -> np.dtype:
        return _REAL

    def signatures(self) -> dict[str, Signature]:
        pair = (self.dtype, self.dtype)
        return super().signatures() | {"reply": (pair, self.dtype), "score": (pair, _REAL)}


@dataclass(frozen=True, kw_only=True)
class Rounds(Program):
    """A program in which every vertex is active in every iteration.

    Values begin at `start(vertices)`. A vertex sends the same `emit(value, out_degree)` along
    each of its edges, if it has any. Its messages combine, from `identity`, into `total`, and its
    value becomes `update(total, stranded, vertices, parameter)`, where `stranded` is the sum of
    the values at vertices that no edge leaves. It ends when the values' L1 change is below the
    tolerance.
    """

    identity: float
    start: Function
    update: Function

    def signatures(self) -> dict[str, Signature]:
        return super().signatures() | {
            "start": ((_REAL,), self.dtype),
            "update": ((self.dtype, _REAL, _REAL, _REAL), self.dtype),
        }
