"""The records that compiled code shares with Python: C structs, seen through numba and ctypes."""

import ctypes
from typing import Any

import numpy as np
from numba import types
from numba.extending import models, register_model

State = Any
Lane = Any
Seat = Any
Rows = Any
Queue = Any
Buffer = Any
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


def _all(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


# One direction of the graph. Offsets are int64 if `wide`, else int32. Weights take 0, 4 or 8 bytes.
ROWS = Record(
    {"neighbors": _VERTICES} | _all(_ADDRESS, "offsets weights") | _all(_INT, "wide weight_bytes")
)

# Lanes append at `end`, and what would pass `limit` is dropped. The last full list is
# items[head:tail].
QUEUE = Record({"items": _VERTICES} | _all(_INT, "head tail base limit"), {"end": _INT})
BUFFER = Record({"items": _VERTICES, "count": _INT})

# Where a helper thread is offered work. It sleeps on the lock `bell`.
SEAT = Record({"status": _INT} | _all(_ADDRESS, "task lane bell"))

# One thread's share of the work, and its scratch space.
LANE = Record(
    {"index": _INT, "state": _ADDRESS},
    _all(BUFFER, "found deferred")
    | _all(_INT, "found_edges found_degree_max")
    | _all(_REAL, "change stranded least")
    | _all(_VERTICES, "vertices decoded targets")
    | {"messages": _ADDRESS},
)

STATE = Record(
    # The graph. `receivers` marks the vertices that an edge enters.
    _all(_INT, "vertices edges words directed")
    | _all(ROWS, "outgoing incoming")
    | _all(_VERTICES, "order rank")
    | {"renumbered": _INT, "ids": _INT64S, "receivers": _BITS},
    # The job, and the arrays that it works in.
    _all(_ADDRESS, "values result spare shares scores")
    | _all(_VERTICES, "sources listed marks")
    | _all(_BITS, "reached members seen nothing")
    | _all(_INT64S, "levels loads")
    | _all(_INT, "source_count max_iterations chunk sampling")
    | _all(_REAL, "parameter tolerance first_window"),
    # Routines. Those of a direction or a balancer are 0 until first needed.
    _all(_ADDRESS, "begin step start enlist collect push pull release")
    | _all(_ADDRESS, "push_back push_reset push_finish pull_back pull_finish link compress")
    | _all(_ADDRESS, "visit mark list_bits select measure")
    | _all(_INT64S, "surveys balancers"),
    # The policy's tables, and the trace.
    _all(_INT32S, "roots feature below above leaves strides valid script choice")
    | _all(_FLOAT32S, "threshold features")
    | _all(_INT, "root_count script_length timing tracing")
    | {"trace": _ADDRESS},
    # What the first thread alone writes, between sweeps.
    _all(_INT, "begun finished iteration budget traced work_since_selection marked_until")
    | _all(_INT, "active_vertices active_edges active_degree_max last_active_vertices")
    | _all(_INT, "inactive_vertices inactive_edges window_edges source_index depth")
    | _all(_INT, "timed filtered_at filter_ns expand_ns filter_total_ns expand_total_ns timings")
    | _all(_REAL, "window change"),
    # The sweep in progress, which every lane reads.
    _all(_INT, "width size form backward stamp duplicates source returning")
    | {"kernel": _ADDRESS}
    | {"items": _VERTICES, "bits": _BITS, "excluded": _BITS, "target": _BITS}
    | _all(_REAL, "horizon old_horizon stranded"),
    {"cursor": _INT},
    _all(_INT, "lane_count helpers_awake parallel") | _all(_ADDRESS, "lanes seats"),
    _all(QUEUE, "frontier waiting"),
)
