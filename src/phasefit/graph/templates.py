"""Four common shapes of algorithm, filled in with a few scalar functions. Each is a short driver.

Every vertex holds one value of the template's `dtype`. An iteration sends a message along each
edge that leaves an active vertex, and folds it into the value at the other end:

    values[v] = combine(values[v], emit(values[u], weight))

Messages arrive in any order, from many threads, so `combine` must be commutative and associative.
"""

# An operator runs its function at once, so a loop's variables are safe in it.
# ruff: noqa: B023

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.algorithms import components
from phasefit.graph.operators import Operators, Vertices
from phasefit.graph.operators.translation import Options
from phasefit.graph.programs import Methods, Program
from phasefit.graph.schedule.traits import Traits
from phasefit.graph.storage import Graph

Function = Callable[..., Any]

_VALUE_TYPES = ("int32", "int64", "float32", "float64")
_ROUNDS_OPTIONS = ("parameter", "tolerance", "max_iterations")


@dataclass(frozen=True, kw_only=True)
class Template(ABC):
    """The base of the four templates. An unweighted edge has weight 1."""

    name: str
    dtype: Any
    emit: Function
    combine: Function

    most_sources: ClassVar[float] = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", np.dtype(self.dtype))
        if self.dtype.name not in _VALUE_TYPES:
            raise InputError(
                f"{self.name}: dtype must be one of {', '.join(_VALUE_TYPES)}, not {self.dtype}"
            )

    @cached_property
    def program(self) -> Program:
        return Program(self.name, self._methods())

    @property
    def traits(self) -> Traits:
        return self.program.traits

    def run(self, graph: Graph, sources: Iterable[Any], **options: Any) -> Any:
        for name in set(_ROUNDS_OPTIONS) - self.program.roles.keys():
            options.pop(name, None)
        return self.program(graph, *self._sources(sources, self.most_sources), **options)

    def _sources(self, sources: Iterable[Any], most: float) -> list[Any]:
        """Check that there are at most `most` sources, and return the positional arguments."""
        if isinstance(sources, str) or not isinstance(sources, Iterable):
            raise InputError(f"sources must be a list of vertex ids, such as [{sources!r}]")
        sources = list(sources)
        if len(sources) > most:
            allowed = f"one source at most, not {len(sources)}" if most else "no source"
            raise InputError(f"{self.name} takes {allowed}")
        return [sources] if most else []

    def _methods(self) -> Methods:
        """Return the one driver. It is trusted, since a template's contract rules out races."""
        return {"": (self._driver(), Options(checked=False, trusted=True))}

    @abstractmethod
    def _driver(self) -> Function: ...


@dataclass(frozen=True, kw_only=True)
class Traversal(Template):
    """A template that spreads from a frontier until nothing changes.

    `start(vertex, is_source)` gives the first values, and `active(value)` says whether a vertex
    with that value has anything to send. The first frontier is the source, or without a source
    every active vertex.
    """

    start: Function
    active: Function


def _start_value(g: Operators, start: Function, vertex: int, is_source: bool) -> Any:
    return start(np.int32(g.position(vertex)), np.bool_(is_source))


def _initial_state(
    g: Operators, start: Function, active: Function, dtype: Any, sources: Any
) -> Any:
    """Return the array of first values, and the first frontier."""
    values = g.vertex_array(dtype, lambda v: dtype(_start_value(g, start, v, False)))
    if len(sources):
        values[sources[0]] = dtype(_start_value(g, start, sources[0], True))
        frontier = g.set_of(sources[0])
    else:
        frontier = g.filter(g.vertices, lambda v: active(values[v]))
    return values, frontier


@dataclass(frozen=True, kw_only=True)
class Search(Traversal):
    """A traversal in which a vertex's first message makes it active and settles it for good.

    A message that is not itself an active value is dropped. The others of one iteration must be
    equal, as any of them may be the first, and a repeated message must change nothing.
    """

    def _driver(self) -> Function:
        start, active, emit, combine = self.start, self.active, self.emit, self.combine
        dtype = self.dtype.type

        def search(g: Operators, sources: Vertices) -> Any:
            values, frontier = _initial_state(g, start, active, dtype, sources)

            def settle(u: int, v: int, weight: float) -> None:
                old = values[v]
                if not active(old):
                    message = dtype(emit(values[u], np.float64(weight)))
                    if active(message):
                        values[v] = dtype(combine(old, message))

            while frontier:
                frontier = g.edge_map(frontier, settle)
            return values

        return search


@dataclass(frozen=True, kw_only=True)
class Relaxation(Traversal):
    """A traversal in which an active vertex sends again whenever its value changes.

    `combine` picks the better of two values, so a repeated message does no harm. With
    `priority(value)`, vertices wait until a window that moves up through the priorities reaches
    them; a better value must not have a higher priority.

    `labels` declares that each vertex starts with its own number, which travels unchanged along
    and against the edges, and that the least wins. That is `connected_components`, which then runs
    instead, and the result holds the graph's ids.
    """

    priority: Function | None = None
    labels: bool = False

    def _methods(self) -> Methods:
        return components.METHODS if self.labels else super()._methods()

    def run(self, graph: Graph, sources: Iterable[Any], **options: Any) -> Any:
        if not self.labels:
            return super().run(graph, sources, **options)
        self._sources(sources, 0)
        kept = {name: value for name, value in options.items() if name not in _ROUNDS_OPTIONS}
        return components.labelled(self.program, graph, **kept)

    def _driver(self) -> Function:
        start, active, emit, combine = self.start, self.active, self.emit, self.combine
        dtype, priority = self.dtype.type, self.priority
        self._require_idempotent()

        def relaxation(g: Operators, sources: Vertices) -> Any:
            values, frontier = _initial_state(g, start, active, dtype, sources)

            def relax(u: int, v: int, weight: float) -> None:
                if active(values[u]):
                    offer = dtype(emit(values[u], np.float64(weight)))
                    g.combine(values, v, offer, combine, idempotent=True)

            while frontier:
                if priority is None:
                    frontier = g.edge_map(frontier, relax)
                else:
                    frontier = g.edge_map(frontier, relax, priority=lambda v: priority(values[v]))
            return values

        return relaxation

    def _require_idempotent(self) -> None:
        """Refuse a `combine` that a repeated message changes, by trying it on a few values.

        How often a message arrives depends on the schedule.
        """
        for old, message in itertools.product(np.array([1, 2, 7], self.dtype), repeat=2):
            once = twice = None
            with contextlib.suppress(Exception):  # The translator will say what is wrong with it.
                first = self.combine(old, message)
                once, twice = first, self.combine(first, message)
            if once != twice and once == once:  # NaN differs even from itself.
                raise InputError(
                    f"{self.name}: combine({old}, {message}) is {once}, and the same message again "
                    f"makes it {twice}. A Relaxation's combine must pick the better value, as min "
                    "does. To add up messages, write a program with edge_map."
                )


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

    most_sources = np.inf

    def _driver(self) -> Function:
        start, active, emit, combine = self.start, self.active, self.emit, self.combine
        reply, score, dtype = self.reply, self.score, self.dtype.type
        identity = dtype(self.identity)

        def round_trip(g: Operators, sources: Vertices) -> Any:
            scores = g.vertex_array(np.float64, 0.0)
            totals = g.vertex_array(dtype, identity)

            def go_out(u: int, v: int) -> None:
                g.combine(values, v, dtype(emit(values[u], np.float64(1))), combine)

            def come_back(u: int, v: int) -> None:
                g.combine(totals, v, values[u], combine)

            def settle(v: int) -> None:
                scores[v] += np.float64(score(values[v], totals[v]))
                values[v] = dtype(reply(values[v], totals[v]))
                totals[v] = identity

            for source in sources:
                values = g.vertex_array(
                    dtype, lambda v: dtype(_start_value(g, start, v, v == source))
                )
                levels, level = g.levels(), g.set_of(source)
                while level:
                    reached = g.edge_map(level, go_out, visited=levels)
                    level = g.filter(reached, lambda v: active(values[v]))
                level = levels.pop()
                if levels:  # The source itself gets no score.
                    g.vertex_map(level, settle)
                while len(levels) > 1:
                    deeper = level
                    level = levels.pop()
                    g.edge_map(deeper, come_back, reverse=True, to=level)
                    g.vertex_map(level, settle)
            return scores

        return round_trip


@dataclass(frozen=True, kw_only=True)
class Rounds(Template):
    """A template in which every vertex is active in every iteration.

    Values begin at `start(vertices)`. A vertex sends the same `emit(value, out_degree)` along
    each of its edges, if it has any. Its messages combine, from `identity`, into `total`, and its
    value becomes `update(total, stranded, vertices, parameter)`, where `stranded` is the sum of
    the values at vertices that no edge leaves. It ends when the values' L1 change is below the
    tolerance.
    """

    identity: float
    start: Function
    update: Function

    most_sources = 0

    def _driver(self) -> Function:
        start, emit, combine, update = self.start, self.emit, self.combine, self.update
        dtype = self.dtype.type
        identity = dtype(self.identity)

        def rounds(
            g: Operators, parameter: float = 0.0, tolerance: float = 0.0, max_iterations: int = 100
        ) -> Any:
            vertices = np.float64(g.num_vertices)
            values, totals = g.vertex_array(dtype, None), g.vertex_array(dtype, identity)
            shares, next_shares = g.vertex_array(dtype, None), g.vertex_array(dtype, None)

            def assign(v: int, value: Any) -> Any:
                values[v] = value
                if g.degree(v):
                    next_shares[v] = dtype(emit(value, np.float64(g.degree(v))))
                return 0.0 if g.degree(v) else float(value)

            def renew(v: int) -> Any:
                new = dtype(
                    update(totals[v], np.float64(stranded), vertices, np.float64(parameter))
                )
                change = abs(float(new) - float(values[v]))
                totals[v] = identity
                return change, assign(v, new)

            stranded = g.sum(g.vertices, lambda v: assign(v, dtype(start(vertices))))
            for _ in range(max_iterations):
                shares, next_shares = next_shares, shares
                g.edge_map(g.vertices, lambda u, v: g.combine(totals, v, shares[u], combine))
                change, stranded = g.sum(g.vertices, renew)
                if change < tolerance:
                    break
            return values

        return rounds


def run(
    program: Program | Template, graph: Graph, sources: Iterable[Any] = (), **options: Any
) -> Any:
    """Run a template from the vertices with these ids, and return a value for each of `graph.ids`.

    Only a RoundTrip takes several sources. Rounds take `parameter`, `tolerance`, `max_iterations`.
    All take `device`, `schedule` and `keep_on_device`. A program gets the sources as its
    parameters for vertices, in order, and its other arguments by name.
    """
    if isinstance(program, Template):
        return program.run(graph, sources, **options)
    return program(graph, **program.from_sources(sources) | options)
