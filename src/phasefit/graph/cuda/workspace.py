"""Sizes the arrays that a run writes. All are allocated before the first iteration."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from phasefit.graph.backend import Job
from phasefit.graph.cuda import source


class Extent(NamedTuple):
    length: int
    dtype: DTypeLike

    @property
    def nbytes(self) -> int:
        return self.length * np.dtype(self.dtype).itemsize


def extents(job: Job, blocks: int) -> dict[str, Extent | None]:
    """Return the arrays' sizes in the order of the kernel's parameters, with None if unused."""
    code, vertices = job.code, job.layout.rows.num_vertices
    words, stacks = -(-vertices // 32), code.level_stacks
    has_edge_maps, waits = bool(code.edge_maps), any(each.priority for each in code.edge_maps)
    compacts = any(not each.dense or each.output for each in code.edge_maps)
    bitmap = Extent(words, np.uint32) if compacts else None
    found = {
        "control": Extent(source.control_bytes(code), np.uint8),
        "stamps": Extent(code.set_buffers * vertices, np.uint32),
        # A part for each set, one for stream compaction, and one for each stack.
        "queue": Extent((code.set_buffers + 1 + stacks) * vertices, np.int32)
        if code.set_buffers
        else None,
        "waiting": Extent(2 * vertices, np.int32) if waits else None,
        "wait_states": Extent(vertices, np.int32) if waits else None,
        **dict.fromkeys(("listed", "senders", "claimed"), bitmap),
        "stacked": Extent(stacks * words, np.uint32),
        "levels": Extent(2 * stacks * vertices, np.int64),
        # Only rows longer than a piece are cut, so pieces are more than half full on average.
        "pieces": Extent(2 * job.layout.num_edges // source.PIECE_EDGES, np.int64)
        if has_edge_maps
        else None,
        "edge_starts": Extent(vertices, np.int64) if has_edge_maps else None,
        "block_totals": Extent(blocks, np.int64),
    }
    own = {name: Extent(math.prod(job.shape(name)), code.dtype(name)) for name in code.arrays}
    for name, kind in code.arrays.items():
        if kind.scope == "private":  # Two slots of two numbers for each key: see hash_table.cuh.
            own[name] = Extent(4 * (job.layout.num_edges + vertices), np.int32)
    found |= {f"array {name}": extent for name, extent in own.items()}
    reorders = job.layout.rank is not None
    return found | {f"restored {n}": own[n] if reorders else None for n in source.restored(code)}
