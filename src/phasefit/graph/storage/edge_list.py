"""Collects edges as they are read, in the narrowest types that hold them, and builds the rows."""

from typing import Any

import numpy as np

from phasefit import memory
from phasefit.errors import InputError
from phasefit.graph.storage import adjacency, renumbering
from phasefit.graph.storage.adjacency import Adjacency
from phasefit.graph.storage.names import Numbering
from phasefit.graph.storage.sorting import CHUNK, HEAVIEST, LIGHTEST, TOTAL
from phasefit.threads import in_parallel

MAX_VERTICES = 2**31 - 1
MERGES = {"min": LIGHTEST, "max": HEAVIEST, "sum": TOTAL, "count": TOTAL}


def require_room(num_vertices: int, num_edges: int, weighted: bool, what: str = "A graph") -> None:
    """Refuse a graph that could not be built here."""
    sized = f"{what} of {num_vertices:,} vertices and {num_edges:,} edges"
    memory.require(32 * num_vertices + (20 if weighted else 12) * num_edges, sized)
    if num_vertices > MAX_VERTICES:
        raise InputError(f"{sized} is past the limit of {MAX_VERTICES:,} vertices")


def check_parallel(parallel: object) -> None:
    """Refuse a value that `parallel=` cannot take."""
    if not isinstance(parallel, str) or parallel not in MERGES:
        raise InputError(f"parallel must be one of {', '.join(MERGES)}, not {parallel!r}")


def refuse_overflow(ids: np.ndarray, rows: Adjacency) -> None:
    """Refuse rows in which weights have added up to infinity."""
    if rows.weights is not None and not np.isfinite(rows.weights).all():
        _refuse_non_finite(ids[rows.tails()], ids[rows.neighbors], rows.weights)


class EdgeList:
    """A growing list of edges. `into_rows` uses it up, to save memory.

    Ids are NumPy integers throughout, or Arrow strings throughout. Repeated edges become one whose
    weight is their "min", "max", "sum" or "count". An edge without a weight adds 1 to a sum.
    """

    def __init__(self, parallel: str = "min") -> None:
        check_parallel(parallel)
        self.sources = np.empty(0, np.int32)
        self.targets = np.empty(0, np.int32)
        self.weights: np.ndarray | None = None
        self._parallel = parallel
        self._names: Numbering | None = None

    def __len__(self) -> int:
        return len(self.sources) + (self._names.waiting if self._names else 0)

    def append(self, sources: Any, targets: Any, weights: np.ndarray | None) -> None:
        """Add edges. Refuses a weight that is not finite, and more edges than fit in memory."""
        if self._parallel == "count" or (self._parallel == "sum" and weights is None):
            weights = np.ones(len(sources), np.float32)
        require_room(0, len(self) + len(sources), weights is not None)
        self._check_id_kind(sources, targets)
        if weights is not None:
            _refuse_non_finite(sources, targets, weights)
            so_far = np.empty(0, np.float32) if self.weights is None else self.weights
            self.weights = _extend(so_far, weights, np.float64)
        if self._names is None:
            self._append_numbers(sources, targets)
        elif len(sources):
            self._names.add(sources, targets)
            if self._names.has_full_batch():
                self._append_numbers(*self._names.take())

    def into_rows(self, ids: Any, directed: bool) -> tuple[np.ndarray, Adjacency]:
        """The vertex ids, ascending (those on an edge, unless given), and the outgoing rows.

        Integer `ids` must ascend without repeats. Strings may come in any order.
        """
        if ids is not None:
            self._check_id_kind(ids)
        span = self._dense_span() if ids is None and self._names is None else 0
        if span:  # Ids serve as positions until the edges are sorted, which halves the look-ups.
            require_room(span, len(self), self.weights is not None)
        elif self._names is None:
            ends = self.sources, self.targets
            ids = renumbering.ids_on_edges(ends) if ids is None else ids
            require_room(len(ids), len(self), self.weights is not None)
            self.sources, self.targets = renumbering.to_positions(ends, ids)
            del ends
        else:
            ids = self._rank_names(self._names, ids)
        if not directed:
            _order_ends(self.sources, self.targets)
        merge = MERGES[self._parallel]
        rows = adjacency.from_pairs(
            self.sources, self.targets, self.weights, span or len(ids), merge
        )
        del self.sources, self.targets, self.weights
        if span:
            ids, rows = renumbering.without_isolated(rows)
        if merge == TOTAL:
            refuse_overflow(ids, rows)
        return ids, rows if directed else adjacency.mirror(rows)

    def _check_id_kind(self, *columns: Any) -> None:
        """Let the first ids decide between integers and strings, and refuse the other kind."""
        named = {not isinstance(column, np.ndarray) for column in columns if len(column)}
        if len(self):
            named.add(self._names is not None)
        if len(named) > 1:
            raise InputError(
                "some vertex ids are integers and others are strings. Make them all one or the "
                "other, as with astype(str)."
            )
        if True in named and self._names is None:
            self._names = Numbering()

    def _append_numbers(self, sources: np.ndarray, targets: np.ndarray) -> None:
        if len(sources):
            self.sources = _extend(self.sources, sources, np.int64)
            self.targets = _extend(self.targets, targets, np.int64)

    def _rank_names(self, names: Numbering, listed: Any) -> np.ndarray:
        """Replace every name's number by its position in the ids, and return those."""
        if names.waiting:
            self._append_numbers(*names.take())
        ids, ranks = names.ranks(listed)
        require_room(len(ids), len(self), self.weights is not None)
        if ranks.min(initial=0) < 0:
            name = names.known[ranks.argmin()].as_py()
            raise InputError(f"an edge has the vertex {name!r}, which is not listed")
        table = ranks.copy()  # Arrow's is read-only, which would compile a second form.
        in_parallel(lambda end: renumbering.look_up(end, 0, table), (self.sources, self.targets))
        return ids

    def _dense_span(self) -> int:
        """The largest id plus one, if none is negative and they are few beside the edges, or 0."""
        ends = (self.sources, self.targets)
        if len(self) <= CHUNK or any(end.dtype != np.int32 for end in ends):
            return 0
        span = 1 + max(in_parallel(lambda end: int(end.view(np.uint32).max()), ends))
        return span if span <= min(len(self) // 4, MAX_VERTICES) else 0


def _order_ends(sources: np.ndarray, targets: np.ndarray) -> None:
    """Exchange ends in place, so that no source is larger than its target."""
    for start in range(0, len(sources), CHUNK):
        tails, heads = sources[start : start + CHUNK], targets[start : start + CHUNK]
        lower = np.minimum(tails, heads)
        np.maximum(tails, heads, out=heads)
        tails[:] = lower


def _extend(array: np.ndarray, values: np.ndarray, wide: type) -> np.ndarray:
    """`array` with `values` appended, in the type `wide` if its own would change one of them.

    It reserves much more room than it needs, which costs no memory until it is written.
    """
    start, size = len(array), len(array) + len(values)
    room: Any = array if array.base is None else array.base
    if size > len(room):
        limit = memory.limit_bytes()
        generous = max(min(16 * start, limit // 64), limit // 512 if start >= CHUNK else 0)
        room = np.empty(max(size, 3 * start // 2, generous), array.dtype)
        room[:start] = array
    array = room[:size]
    with np.errstate(over="ignore"):
        array[start:] = values
    if array.dtype not in (wide, values.dtype) and not np.array_equal(array[start:], values):
        array = array.astype(wide)
        array[start:] = values
    return array


def _refuse_non_finite(sources: Any, targets: Any, weights: np.ndarray) -> None:
    finite = np.isfinite(weights)
    if not finite.all():
        edge = int(finite.argmin())
        raise InputError(
            f"the edge from {sources[edge]} to {targets[edge]} has the weight {weights[edge]}. "
            "Give it a finite weight, or leave it out."
        )
