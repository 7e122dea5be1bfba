"""The memory of a run, which later runs of the program on the same layout use again.

It is one NumPy allocation, so it gets hugepages where the kernel offers them on request, and a
later run's only page faults are in its result. Pages that no schedule touches cost nothing.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from phasefit import memory
from phasefit.graph.backend import Job
from phasefit.graph.cpu import edge_map, levels, queues, selection, sets, sweeps, vertex_operators
from phasefit.graph.cpu.balance import BALANCERS
from phasefit.graph.cpu.balance.edges import MAX_BLOCKS
from phasefit.graph.cpu.choices import PATTERN_COUNT, STATIC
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
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.patterns import CANDIDATES
from phasefit.graph.schedule.traits import PROFILES, profile
from phasefit.graph.storage import Adjacency

NARROW_EDGES = 2**31 - 1  # Up to here, kernels read 32-bit copies of the offsets.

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
    "select": selection.select,
    "measure": selection.measure,
}
_ON_LEVELS = {"clear": levels.empty, "push": levels.push, "pop": levels.pop}
_STATE_FIELDS = frozenset(dict(STATE.struct._fields_))
_RUN_STARTS = STATE.offset("call")


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def routine_for(operator: nodes.Operator) -> Compiled:
    if isinstance(operator, nodes.OnLevels):
        return _ON_LEVELS[operator.action]
    if isinstance(operator, nodes.VertexMap):
        return vertex_operators.vertex_map
    return edge_map.edge_map if isinstance(operator, nodes.EdgeMap) else vertex_operators.single


class Workspace:
    """A state record that points to the graph, its workers, and the program's code and arrays."""

    def __init__(self, job: Job, worker_count: int) -> None:
        self.code = code = job.code
        layout, rows = job.layout, job.layout.rows
        weights = rows.outgoing.weights if code.reads_weights else None
        wide = layout.num_edges > NARROW_EDGES
        self._shape = Shape(wide, getattr(weights, "dtype", None), _is_ragged(job))
        self.kernels = Kernels.of(code, self._shape)
        # A result that needs no reordering is computed in an array of its own.
        in_place = set() if layout.rank is not None else set(code.results) - code.swapped
        self.own = [name for name in code.arrays if name not in {*job.inputs, *in_place}]

        sizes = _run_sizes(job, worker_count)
        for name in self.own:
            sizes[f"array {name}"] = code.dtype(name).itemsize * math.prod(job.shape(name))
            if code.arrays[name].scope == "private":
                sizes[f"array {name}"] = table_bytes(rows.num_vertices, worker_count)
        changing = list(sizes)
        sizes |= dict.fromkeys(("planners", "balancers"), 8 * len(BALANCERS))
        sizes |= {"state": STATE.size, "operators": OPERATOR.size * len(code.operators)}
        sizes |= {"loads": 8 * MAX_BLOCKS, "workers": WORKER.size * worker_count}
        sizes |= {
            f"{part} {i}": n for i in range(worker_count) for part, n in _WORKER_BYTES.items()
        }
        self.parts, self.addresses = _carve(sizes)
        self._progress = self.parts["state"][_RUN_STARTS:]
        self.changing = [self._progress, *(self.parts[name] for name in changing)]
        self.frame = self.parts["frame"].view(np.int64)

        self.state = state = STATE.struct.from_buffer(self.parts["state"])
        for name in sizes.keys() & _STATE_FIELDS:
            setattr(state, name, self.addresses[name])
        for name, routine in SHARED_ROUTINES.items():
            setattr(state, name, address(routine))
        state.vertices, state.edges = rows.num_vertices, layout.num_edges
        state.words, state.worker_count = rows.num_vertices // 64 + 1, worker_count
        state.driver = self.kernels.address("driver")
        if layout.order is not None and layout.rank is not None:
            state.order, state.rank = address_of(layout.order), address_of(layout.rank)
            state.gather = address(vertex_operators.gather)
        self._link_workers(worker_count)
        self._link_sets(int(job.features[FEATURES.index("degree_range")]))
        self._link_operators()
        self._attach(state.outgoing, job, rows.outgoing)
        if code.reads_incoming:
            self._attach(state.incoming, job, rows.incoming)
        self.load_balancer(STATIC)

    def reset(self) -> None:
        """Forget the last run. Its stamps stay in `marks`, so the count of them goes on."""
        stamp = self.state.stamp
        self._progress.fill(0)
        self.parts["credits"].fill(0)
        self.state.stamp, self.state.waiting.items = stamp, self.addresses["waiting list"]

    def load_balancer(self, index: int) -> None:
        tasks = BALANCERS[CANDIDATES["cpu"]["balance"][index]]
        for table, task in zip(("planners", "balancers"), tasks, strict=True):
            self.parts[table].view(np.int64)[index] = address(task) if task else 0

    def load_direction(self, job: Job, number: int, direction: str) -> None:
        """Only some runs read a directed graph's incoming edges, which take time to build."""
        operator, record = self.code.operators[number], self._record(OPERATOR, "operators", number)
        if not isinstance(operator, nodes.EdgeMap) or getattr(record, direction):
            return
        layout, backward = job.layout, (direction == "pull") != operator.reverse
        side, rows = self.state.outgoing, layout.rows.outgoing
        if backward:
            side, rows = self.state.incoming, layout.rows.incoming
            self._attach(side, job, rows)
            if nodes.EDGE.name in operator.function.reads():
                side.edges = address_of(layout.incoming_edges)
        if direction == "pull" and not operator.dense:
            side.nonempty = address_of(_kept(job, ("nonempty", rows), lambda: _nonempty(rows)))
        found = self.kernels.of_direction(number, direction)
        for name, kernel in found.items():
            setattr(record, name, kernel)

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

    def _link_sets(self, degree_max: int) -> None:
        everyone, state = self._record(SET, "sets", 0), self.state
        everyone.count, everyone.edges, everyone.degree_max = (
            state.vertices,
            state.edges,
            degree_max,
        )
        state.sets += SET.size
        for number in range(self.code.set_buffers):
            self._record(SET, "sets", number + 1).items = self.addresses[f"set {number}"]
        for number in range(self.code.level_stacks):
            stack = self._record(STACK, "stacks", number)
            for part in ("items", "levels", "bits"):
                setattr(stack, part, self.addresses[f"stack {part} {number}"])

    def _link_operators(self) -> None:
        """Their records are the same for every graph, but for the addresses of stacks."""
        operators = self.code.operators
        if self.kernels.descriptions is None:
            for number, operator in enumerate(operators):
                self._describe(self._record(OPERATOR, "operators", number), operator, number)
            self.kernels.descriptions = self.parts["operators"].copy()
        self.parts["operators"][:] = self.kernels.descriptions
        for number, operator in enumerate(operators if self.code.level_stacks else ()):
            stack = getattr(operator, "levels", getattr(operator, "visited", None))
            if stack is not None:
                place = self.addresses["stacks"] + stack * STACK.size
                self._record(OPERATOR, "operators", number).stack = place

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

    def _attach(self, rows: Any, job: Job, adjacency: Adjacency) -> None:
        rows.wide = self._shape.wide
        offset_type = np.int64 if rows.wide else np.int32
        narrowed = _kept(job, adjacency, lambda: adjacency.offsets.astype(offset_type, copy=False))
        rows.offsets, rows.neighbors = address_of(narrowed), address_of(adjacency.neighbors)
        if self.code.reads_weights and (weights := adjacency.weights) is not None:
            rows.weights, rows.weight_bytes = address_of(weights), weights.itemsize


def _is_ragged(job: Job) -> bool:
    """Only a pull over every row asks, and its own layout puts rows of one length together."""
    mean, deviation = (job.features[FEATURES.index(f"degree_{x}")] for x in ("mean", "deviation"))
    is_plain = job.layout.rank is None and any(each.dense for each in job.code.edge_maps)
    return bool(is_plain and mean < 5 and deviation > 0.5)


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


def _carve(sizes: dict[str, int]) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Zeroed arrays of these sizes in bytes, and their addresses."""
    # An odd number of lines between arrays keeps their equal indices out of one cache set.
    spans = [LINE_BYTES * ((size // LINE_BYTES + 2) | 1) for size in sizes.values()]
    memory.require(sum(spans), "A run on this graph")
    arena = np.zeros(sum(spans) + LINE_BYTES, np.uint8)
    base = address_of(arena)
    starts = dict(zip(sizes, accumulate(spans, initial=-base % LINE_BYTES), strict=False))
    parts = {name: arena[start : start + (sizes[name] or 8)] for name, start in starts.items()}
    return parts, {name: base + start for name, start in starts.items()}


def _kept(job: Job, key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
    cache = job.layout.cache
    if ("cpu", key) not in cache:
        cache.setdefault(("cpu", key), make())  # Of two threads' copies, one survives.
    return cache["cpu", key]


def _nonempty(adjacency: Adjacency) -> np.ndarray:
    offsets = adjacency.offsets
    flags = np.zeros((len(offsets) - 1) // 64 * 64 + 64, bool)
    np.not_equal(offsets[1:], offsets[:-1], out=flags[: len(offsets) - 1])
    return np.packbits(flags, bitorder="little")
