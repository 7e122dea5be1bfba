"""The memory that a run on the CPU works in, and the state record that points into it.

It is one NumPy allocation, so it gets hugepages where the kernel offers them on request, and pages
that no schedule touches cost nothing. Making a workspace lays out that memory and links the
program's code to it, which takes about 0.2 ms. `attach` then points it at a graph in a few
microseconds, and `pool` keeps it for the next run.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from phasefit import memory, threads
from phasefit.graph.backend import Job
from phasefit.graph.cpu import (
    balance,
    edge_map,
    levels,
    queues,
    selection,
    sets,
    sweeps,
    vertex_operators,
)
from phasefit.graph.cpu.choices import PATTERN_COUNT
from phasefit.graph.cpu.compiling import Compiled, address
from phasefit.graph.cpu.kernels import Kernels, Shape
from phasefit.graph.cpu.kernels.tables import table_bytes
from phasefit.graph.cpu.queues import BATCH, BUFFER_SIZE
from phasefit.graph.cpu.records import (
    LEVEL_FIELDS,
    LINE_BYTES,
    OPERATOR,
    SET,
    STACK,
    STATE,
    WORKER,
    Record,
)
from phasefit.graph.operators import nodes
from phasefit.graph.operators.lowering import MOST_TOTALS
from phasefit.graph.operators.translation import Translation
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.policy import Policy
from phasefit.graph.schedule.traits import PROFILES, profile
from phasefit.graph.storage import Adjacency

NARROW_EDGES = 2**31 - 1  # Up to here, kernels read 32-bit copies of the offsets.
# When stamps start again, only the marks of the graph at hand are cleared. So retire before that.
_FRESH_STAMPS = 2**30


# Kernels write a few slots past what they keep.
_WORKER_BYTES = {
    "found": 4 * (BUFFER_SIZE + 1),
    "deferred": 4 * (BUFFER_SIZE + 1),
    "decoded": 4 * BATCH,
    "receivers": 4 * (BATCH + 8),
    "senders": 4 * (BATCH + 8),
    "values": 8 * (BATCH + 8),
    "totals": 8 * MOST_TOTALS,
}
SHARED_ROUTINES = {
    "visit": sweeps.visit,
    "mark": sets.mark,
    "list_bits": sets.list_bits,
    "accept": queues.accept,
    "defer": queues.defer,
    "static": balance.static,
    "dynamic": balance.dynamic,
    "drain": queues.drain,
    "copy": sweeps.copy,
    "select": selection.select,
    "measure": selection.measure,
}
_ON_LEVELS = {"clear": levels.empty, "push": levels.push, "pop": levels.pop}
_STATE_FIELDS = frozenset(dict(STATE.struct._fields_))
_RUN_STARTS = STATE.offset("call")


_DEGREE_RANGE = FEATURES.index("degree_range")
_DATA_FIELD = object.__basicsize__  # NumPy's C interface puts it right after the object's header.
_word_at = ctypes.c_ssize_t.from_address


def address_of(array: np.ndarray) -> int:
    """Where an array's data begins. `array.ctypes.data` takes six times as long."""
    return _word_at(id(array) + _DATA_FIELD).value


def shape_of(job: Job) -> Shape:
    """How the job's kernels read its graph."""
    rows = job.layout.rows.outgoing
    edges = len(rows.neighbors)
    wide = edges > NARROW_EDGES
    weight = rows.weights.dtype if rows.weights is not None and job.code.reads_weights else None
    return _shape(wide, weight)


_shape = functools.cache(Shape)


def routine_for(operator: nodes.Operator) -> Compiled:
    if isinstance(operator, nodes.OnLevels):
        return _ON_LEVELS[operator.action]
    if isinstance(operator, nodes.VertexMap):
        return vertex_operators.vertex_map
    return edge_map.edge_map if isinstance(operator, nodes.EdgeMap) else vertex_operators.single


class Workspace:
    """For one program, graphs up to the size of `job`'s, and so many workers.

    `parts` and `addresses` give the pieces of its memory by name, and `key` is the pool's.
    """

    def __init__(self, job: Job, shape: Shape, worker_count: int, key: object) -> None:
        self.code = code = job.code
        self.key, self.worker_count, self._shape = key, worker_count, shape
        self.kernels = Kernels.of(code, shape)
        vertices, renumbered = job.layout.rows.num_vertices, job.layout.rank is not None
        # A result that needs no reordering is computed in the array that the caller gets.
        direct = set() if renumbered else set(code.results) - code.swapped
        self.direct_results = [name for name in code.arrays if name in direct - job.inputs.keys()]
        own = {
            name: kind for name, kind in code.arrays.items() if name not in {*job.inputs, *direct}
        }
        has_edge_arrays = any(kind.scope == "edge" for kind in own.values())
        self._most_vertices = self._last_vertices = vertices
        self._most_edges = job.layout.num_edges if has_edge_arrays else math.inf

        sizes = _run_sizes(job, worker_count)
        for name, kind in own.items():
            sizes[f"array {name}"] = (
                table_bytes(vertices, worker_count)
                if kind.scope == "private"
                else kind.dtype.itemsize * math.prod(job.shape(name))
            )
        changing = list(sizes)
        sizes |= _fixed_sizes(code, worker_count)
        self.parts, self.addresses, self.nbytes = _carve(sizes)
        parts = self.parts
        # What a snapshot copies.
        self.changing = [parts["state"][_RUN_STARTS:], *(parts[name] for name in changing)]
        self._tables = [parts[f"array {name}"] for name in own if own[name].scope == "private"]
        self._features = parts["features"].view(np.float32)
        self.frame = parts["frame"].data.cast("q")
        for name in own:
            self.frame[code.slots[name]] = self.addresses[f"array {name}"]

        self.state = state = STATE.struct.from_buffer(parts["state"])
        for name in sizes.keys() & _STATE_FIELDS:
            setattr(state, name, self.addresses[name])
        for name, routine in SHARED_ROUTINES.items():
            setattr(state, name, address(routine))
        state.worker_count, state.driver = worker_count, self.kernels.address("driver")
        state.gather = address(vertex_operators.gather) if renumbered else 0
        state.waiting.items = self.addresses["waiting list"]
        self._outgoing, self._incoming = state.outgoing, state.incoming
        self._outgoing.wide = self._incoming.wide = shape.wide
        self._link_workers(worker_count)
        self._link_sets()
        self._link_operators()

        # Each run begins with these parts as they are now.
        restored = self.changing[0], parts["credits"], parts["frame"]
        self._first_contents = [(part.data, part.tobytes()) for part in restored]
        self._policy: Policy | None = None
        self._needing_layout: list[tuple[Any, str]] = []

    def fits(self, job: Job) -> bool:
        """Whether there is room for the job's graph."""
        rows = job.layout.rows
        return (
            len(rows.ids) <= self._most_vertices
            and len(rows.outgoing.neighbors) <= self._most_edges
            and self.state.stamp < _FRESH_STAMPS
        )

    def attach(self, job: Job) -> None:
        """Forget the last run, and point at the job's graph, numbers and policy."""
        state, layout, everyone = self.state, job.layout, self._everyone
        stamp = state.stamp  # The last run's stamps are still in `marks`, so their count goes on.
        for part, contents in self._first_contents:
            part[:] = contents
        state.stamp = stamp
        job.write_frame(self.frame)

        rows = layout.rows
        vertices = state.vertices = everyone.count = len(rows.ids)
        state.edges = everyone.edges = len(rows.outgoing.neighbors)
        state.words = vertices // 64 + 1
        if vertices != self._last_vertices:  # Each worker's table now starts somewhere else.
            self._last_vertices = vertices
            for table in self._tables:
                table.fill(0)
        if layout.order is not None and layout.rank is not None:
            state.order, state.rank = address_of(layout.order), address_of(layout.rank)
        self._point_at(self._outgoing, job, rows.outgoing)
        if self.code.reads_incoming:
            self._point_at(self._incoming, job, layout.incoming(self.code.reads_weights))
        while self._needing_layout:
            setattr(*self._needing_layout.pop(), 0)

        state.first_window, state.chunk = job.window, int(job.choices["chunk"])
        self._features[:] = job.features
        everyone.degree_max = int(job.features.item(_DEGREE_RANGE))
        if job.policy is not self._policy:
            self._load_policy(job.policy)

    def load_direction(self, job: Job, number: int, direction: str) -> None:
        """Let an edge map push or pull: compile its kernels, and build the rows that they read."""
        operator, record = self.code.operators[number], self._operators[number]
        if not isinstance(operator, nodes.EdgeMap) or getattr(record, direction):
            return
        layout, backward = job.layout, (direction == "pull") != operator.reverse
        side, rows = self._outgoing, layout.rows.outgoing
        needs_layout = backward and not self.code.reads_incoming
        if backward:
            side, rows = self._incoming, layout.incoming(self.code.reads_weights)
            self._point_at(side, job, rows)
            if number in self._reading_edge_numbers:
                side.edges, needs_layout = address_of(layout.incoming_edges), True
        if direction == "pull" and not operator.dense:
            nonempty = _kept(job, ("nonempty", rows), lambda: _nonempty(rows))
            side.nonempty, needs_layout = address_of(nonempty), True
        if needs_layout:  # The next run must come here again, since its graph may be another.
            self._needing_layout.append((record, direction))
        for name, kernel in self.kernels.of_direction(number, direction).items():
            setattr(record, name, kernel)

    def _load_policy(self, policy: Policy) -> None:
        state, tables, self._policy = self.state, policy.tables, policy
        for name, array in tables._asdict().items():
            setattr(state, name, address_of(array))
        state.root_count, state.script_length = len(tables.roots), len(tables.script)
        state.timing = policy.reads_times
        state.adapts = policy.adapts and "fusion" not in policy.fixed

    def _record(self, record: Record, part: str, index: int) -> Any:
        return record.struct.from_buffer(self.parts[part], index * record.size)

    def _link_workers(self, worker_count: int) -> None:
        for index in range(worker_count):
            worker = self._record(WORKER, "workers", index)
            worker.index, worker.state = index, self.addresses["state"]
            for name in _WORKER_BYTES:
                if name in ("found", "deferred"):
                    getattr(worker, name).items = self.addresses[f"{name} {index}"]
                else:
                    setattr(worker, name, self.addresses[f"{name} {index}"])

    def _link_sets(self) -> None:
        """The set of all vertices has the number -1."""
        self._everyone, state = self._record(SET, "sets", 0), self.state
        state.sets += SET.size
        for number in range(self.code.set_buffers):
            self._record(SET, "sets", number + 1).items = self.addresses[f"set {number}"]
        for number in range(self.code.level_stacks):
            stack = self._record(STACK, "stacks", number)
            for part in ("items", "levels", "bits"):
                setattr(stack, part, self.addresses[f"stack {part} {number}"])

    def _link_operators(self) -> None:
        self._operators, self._reading_edge_numbers = [], set()
        for number, operator in enumerate(self.code.operators):
            record = self._record(OPERATOR, "operators", number)
            self._operators.append(record)
            self._describe(record, operator, number)
            if operator.stack is not None:
                record.stack = self.addresses["stacks"] + operator.stack * STACK.size
            if isinstance(operator, nodes.EdgeMap) and nodes.EDGE.name in operator.function.reads():
                self._reading_edge_numbers.add(number)

    def _describe(self, record: Any, operator: nodes.Operator, number: int) -> None:
        record.run, record.collects = address(routine_for(operator)), operator.output is not None
        for trait in ("iterates", "everyone", "counted", "reverse", "dense", "narrows", "tolerant"):
            setattr(record, trait, getattr(operator, trait, False))
        record.profile = PROFILES.index(profile(operator))
        record.restricted = getattr(operator, "to", None) is not None
        record.pulls = bool(getattr(operator, "sends", ()))
        if isinstance(operator, nodes.VertexMap):
            record.each = record.push = self.kernels.address(f"each{number}")
        elif isinstance(operator, nodes.EdgeMap) and operator.priority:
            record.priority_range = self.kernels.address(f"priority_range{number}")
            record.release = self.kernels.address(f"release{number}")

    def _point_at(self, side: Any, job: Job, rows: Adjacency) -> None:
        offsets: Any = rows.offsets
        if not self._shape.wide:
            cache = job.layout.cache
            if (offsets := cache.get(rows)) is None:  # Of two threads' copies, one survives.
                offsets = cache.setdefault(rows, _narrowed(rows.offsets))
        side.offsets, side.neighbors = address_of(offsets), address_of(rows.neighbors)
        if self._shape.weight is not None and rows.weights is not None:
            side.weights, side.weight_bytes = address_of(rows.weights), rows.weights.itemsize


def _fixed_sizes(code: Translation, worker_count: int) -> dict[str, int]:
    """The bytes of the parts that hold nothing from one iteration to the next."""
    sizes = {"state": STATE.size, "operators": OPERATOR.size * len(code.operators)}
    sizes["features"] = 4 * len(FEATURES)
    sizes["workers"] = WORKER.size * worker_count
    for index in range(worker_count):
        sizes |= {f"{part} {index}": size for part, size in _WORKER_BYTES.items()}
    return sizes


def _run_sizes(job: Job, worker_count: int) -> dict[str, int]:
    """The bytes of the runtime's own arrays that a run changes."""
    code, vertices = job.code, job.layout.rows.num_vertices
    bitmap, per_vertex, calls = 8 * (vertices // 64 + 1), vertices + 1, len(code.operators)
    with_repeats = per_vertex + queues.slack.py_func(worker_count)
    waits = any(mapping.priority for mapping in code.edge_maps)
    listed = per_vertex + with_repeats * any(mapping.tolerant for mapping in code.edge_maps)
    sizes = {
        "frame": 8 * len(code.slots),
        "choices": 4 * PATTERN_COUNT * calls,
        "credits": 8 * calls,
    }
    sizes |= {"sets": SET.size * (code.set_buffers + 1), "stacks": STACK.size * code.level_stacks}
    sizes |= dict.fromkeys(("members", "allowed", "candidates", "seen", "nothing"), bitmap)
    sizes |= {"waiting list": 8 * with_repeats * waits}
    sizes |= dict.fromkeys(("listed", "marks"), 4 * per_vertex * bool(code.set_buffers))
    sizes |= {f"set {number}": 4 * listed for number in range(code.set_buffers)}
    for number in range(code.level_stacks):
        sizes |= {f"stack bits {number}": bitmap, f"stack items {number}": 4 * per_vertex}
        sizes[f"stack levels {number}"] = 8 * LEVEL_FIELDS * per_vertex
    return sizes


def _carve(sizes: dict[str, int]) -> tuple[dict[str, np.ndarray], dict[str, int], int]:
    """Zeroed arrays of these sizes in bytes, their addresses, and the bytes in all."""
    # An odd number of lines between arrays keeps their equal indices out of one cache set.
    spans = [LINE_BYTES * ((size // LINE_BYTES + 2) | 1) for size in sizes.values()]
    memory.require(sum(spans), "A run on this graph")
    arena = np.zeros(sum(spans) + LINE_BYTES, np.uint8)
    base = address_of(arena)
    starts = dict(zip(sizes, accumulate(spans, initial=-base % LINE_BYTES), strict=False))
    parts = {name: arena[start : start + (sizes[name] or 8)] for name, start in starts.items()}
    return parts, {name: base + start for name, start in starts.items()}, len(arena)


def _kept(job: Job, key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
    cache = job.layout.cache
    if ("cpu", key) not in cache:
        cache.setdefault(("cpu", key), make())  # Of two threads' copies, one survives.
    return cache["cpu", key]


def _narrowed(offsets: np.ndarray) -> np.ndarray:
    """A copy of the offsets as int32."""
    copy = np.empty(len(offsets), np.int32)
    threads.in_slices(lambda a, b: np.copyto(copy[a:b], offsets[a:b]), len(offsets))
    return copy


def _nonempty(adjacency: Adjacency) -> np.ndarray:
    """A bitmap of the vertices that have an edge, in whole words of 64."""
    starts, stops = adjacency.offsets[:-1], adjacency.offsets[1:]
    flags = np.zeros(len(starts) // 64 * 64 + 64, bool)
    threads.in_slices(lambda a, b: np.not_equal(starts[a:b], stops[a:b], flags[a:b]), len(starts))
    return np.packbits(flags, bitorder="little")
