"""The records that compiled code shares with Python: C structs, seen through numba and ctypes."""

import ctypes
from typing import Any

import numpy as np
from numba import types
from numba.extending import models, register_model

# numba types these by the records below. For a reader, the name tells which record is meant.
State = Any
Worker = Any
Mailbox = Any
Rows = Any
Queue = Any
Buffer = Any
Operator = Any
VertexSet = Any
Stack = Any
Pointer = Any

LINE_BYTES = 128  # Cache lines are fetched in pairs.

_INT, _REAL = types.int64, types.float64
_ADDRESS = types.int64  # Of a routine, or of an array whose type the program decides.
_VERTICES = _INT32S = types.CPointer(types.int32)
_INT64S = types.CPointer(types.int64)
_BITS = types.CPointer(types.int64)
_FLOAT32S = types.CPointer(types.float32)


class _RecordType(types.Record):
    """numba's record, allowed to hold pointers, for which NumPy has no dtype."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype((np.void, self.size))


register_model(_RecordType)(models.RecordModel)


class Record:
    """Groups of fields. Each group after the first starts a cache line, against false sharing."""

    def __init__(self, *groups: dict[str, Any]) -> None:
        fields: list[tuple[str, Any]] = []
        members: list[tuple[str, Any]] = []
        size = 0
        for group in groups:
            for name, kind in group.items():
                nested = isinstance(kind, Record)
                plain = ctypes.c_double if kind is _REAL else ctypes.c_int64
                members.append((name, kind.struct if nested else plain))
                fields.append((name, {"type": kind.type if nested else kind, "offset": size}))
                size += ctypes.sizeof(members[-1][1])
            if len(groups) > 1:
                members.append((f"padding{size}", ctypes.c_char * (-size % LINE_BYTES)))
                size += -size % LINE_BYTES
        self.size = size
        self.type = _RecordType(fields, size, aligned=True)
        self.struct: Any = type("Struct", (ctypes.Structure,), {"_fields_": members})

    def offset(self, path: str) -> int:
        """Of a field such as "outgoing.neighbors", in bytes."""
        total, struct = 0, self.struct
        for name in path.split("."):
            total, struct = total + getattr(struct, name).offset, dict(struct._fields_)[name]
        return total


def _all(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


# One direction of the graph. Offsets are int64 if `wide`, else int32. Weights take 0, 4 or 8 bytes.
# `nonempty` marks the vertices that have an edge, and `edges` is Layout.incoming_edges.
ROWS = Record(
    {"neighbors": _VERTICES, "nonempty": _BITS}
    | _all(_ADDRESS, "offsets weights edges")
    | _all(_INT, "wide weight_bytes")
)

# A list that threads append to, at `end`. It starts at `base`.
QUEUE = Record({"items": _VERTICES, "base": _INT}, {"end": _INT})
BUFFER = Record({"items": _VERTICES, "count": _INT})

# A set of vertices, and the edges that leave them. `passed_*` add those of the sets that led to it.
SET = Record(
    {"items": _VERTICES} | _all(_INT, "count edges degree_max passed_vertices passed_edges")
)

# A stack of levels, one after the other in `items`. `bits` marks the first `marked` of those.
STACK = Record(
    {"items": _VERTICES, "levels": _INT64S, "bits": _BITS} | _all(_INT, "depth tail marked")
)
LEVEL_FIELDS = 3  # A level's vertices, edges and largest degree.

# One operator call in the source. `run` is the routine for its kind. The kernels are generated;
# `push` and `pull` are 0 until first chosen. `stack` is an address, or 0.
OPERATOR = Record(
    _all(_ADDRESS, "run push pull prefilter priority_range release each stack")
    | _all(_INT, "iterates profile everyone counted collects reverse restricted")
    | _all(_INT, "dense narrows pulls tolerant")
)

# Where a helper thread is offered work. It sleeps on the lock `wakeup`.
MAILBOX = Record({"status": _INT} | _all(_ADDRESS, "task worker wakeup"))

# One thread's share of the work, and its scratch space.
WORKER = Record(
    {"index": _INT, "state": _ADDRESS},
    _all(BUFFER, "found deferred")
    | _all(_INT, "found_edges found_degree_max has_totals entered found_at deferred_at")
    | _all(_REAL, "least greatest")
    | _all(_VERTICES, "vertices decoded receivers senders")
    | _all(_ADDRESS, "values totals"),
    {"cursor": _INT},
)

STATE = Record(
    # The graph.
    _all(_INT, "vertices edges words")
    | _all(ROWS, "outgoing incoming")
    | _all(_VERTICES, "order rank"),
    # The program, and the memory that it works in. `choices` and `credits` are by operator.
    {"frame": _INT64S, "choices": _INT32S, "credits": _INT64S}
    | _all(_ADDRESS, "operators sets stacks workers mailboxes")
    | _all(_VERTICES, "listed marks")
    | _all(_BITS, "members allowed candidates seen nothing")
    | {"worker_count": _INT},
    # The addresses of the routines that are called through the state.
    _all(_ADDRESS, "driver visit mark list_bits accept defer select measure gather drain copy")
    | _all(_ADDRESS, "static dynamic"),
    # The job: its policy's tables, and the trace.
    _all(_INT32S, "roots feature below above leaves strides valid script")
    | _all(_FLOAT32S, "threshold features")
    | _all(_INT, "root_count script_length timing tracing traced budget chunk adapts")
    | {"trace": _ADDRESS, "first_window": _REAL},
    # From here on, a run starts with zeros, and a snapshot copies it.
    # What the first thread alone writes, between sweeps. `call` is an operator's number plus one.
    _all(_INT, "call resume finished failure lacks_kernel iteration helpers_awake parallel")
    | {"operator": _ADDRESS, "choice": _INT32S}
    | _all(_INT, "active_vertices active_edges active_degree_max last_active_vertices")
    | _all(_INT, "inactive_vertices inactive_edges window_edges waiting_vertices debt")
    | _all(_INT, "window_vertices window_entered window_iterations window_overhead")
    | _all(_INT, "timed filtered_at filter_ns expand_ns filter_total_ns expand_total_ns timings")
    | _all(_INT, "goes_serial on_trial epoch_ns epoch_work wait_ns")
    | _all(_REAL, "window ns_per_work"),
    # The sweep in progress, which every worker reads.
    _all(_INT, "width size form backward stamp duplicates item_bytes overfull is_long")
    | _all(_ADDRESS, "kernel source destination")
    | _all(_VERTICES, "items copied_to")
    | _all(_REAL, "horizon old_horizon farthest_horizon untouched_from")
    | _all(_BITS, "bits excluded target visited"),
    _all(_INT, "listen_at") | _all(_ADDRESS, "error_type error traceback"),
    _all(QUEUE, "found waiting"),
)
