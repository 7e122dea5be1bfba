"""All the memory that a run writes. It is allocated before the first iteration."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from phasefit.graph.cuda.source import CONTROL_BYTES, PIECE_EDGES
from phasefit.graph.programs import Program, Relaxation, Rounds, RoundTrip, Traversal


class Extent(NamedTuple):
    length: int
    dtype: DTypeLike

    @property
    def nbytes(self) -> int:
        return self.length * np.dtype(self.dtype).itemsize


def extents(
    program: Program, links: bool, vertices: int, edges: int, blocks: int
) -> dict[str, Extent | None]:
    """The arrays in the order of the kernel's parameters, with None for those it does not use."""
    values = Extent(vertices, np.int32 if links else program.dtype)
    bitmap = Extent(-(-vertices // 32), np.uint32)
    lists, trip = isinstance(program, Traversal), isinstance(program, RoundTrip)
    stamps = lists and not links
    waits = isinstance(program, Relaxation) and program.priority is not None
    return {
        "control": Extent(CONTROL_BYTES, np.uint8),
        "values": values,
        "totals": values if isinstance(program, Rounds | RoundTrip) else None,
        "shares": values if isinstance(program, Rounds) else None,
        "scores": Extent(vertices, np.float64) if trip else None,
        "stamps": Extent(vertices, np.int32) if stamps else None,
        # This frontier, the next one, and the result of a sift.
        "queue": Extent(3 * vertices, np.int32) if lists else None,
        "waiting": Extent(2 * vertices, np.int32) if waits else None,
        "listed": bitmap if lists else None,
        "senders": bitmap if stamps else None,
        "claimed": bitmap if stamps else None,
        "levels": Extent(2 * vertices, np.int64) if trip else None,
        # Only rows longer than a piece are cut, so pieces are more than half full on average.
        "pieces": Extent(2 * edges // PIECE_EDGES, np.int64),
        "edge_starts": Extent(vertices, np.int64),
        "block_totals": Extent(blocks, np.int64),
    }
