"""Vertex ids that are strings. Arrow hashes and sorts them, and a graph holds them as `str`."""

import sys
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

_LEAST_BATCH = 1 << 19  # Edges whose names are numbered together.
# Arrow's `array` and `to_numpy` import pandas, which takes as long as listing so many names.
_MOST_WITHOUT_PANDAS = 200_000


class Numbering:
    """Numbers the names at the ends of edges, in the order in which they first appear.

    Arrow's hash table lasts for one call, so the known names are hashed again with each batch.
    A batch is therefore at least as long as the list of known names.
    """

    def __init__(self) -> None:
        import pyarrow as pa

        self.known = pa.nulls(0, pa.large_string())
        self.waiting = 0  # Edges that were added and are not numbered yet.
        self._sources: list[pa.Array] = []
        self._targets: list[pa.Array] = []

    def add(self, sources: "pa.Array", targets: "pa.Array") -> None:
        self._sources += _chunks(sources)
        self._targets += _chunks(targets)
        self.waiting += len(sources)

    def has_full_batch(self) -> bool:
        return self.waiting >= max(_LEAST_BATCH, len(self.known))

    def take(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions in `known` of the waiting edges' sources and targets."""
        import pyarrow as pa

        names = pa.chunked_array([self.known, *self._sources, *self._targets])
        encoded = names.dictionary_encode().combine_chunks()
        ends = np.from_dlpack(encoded.indices)[len(self.known) :].reshape(2, self.waiting)
        self.known, self.waiting, self._sources, self._targets = encoded.dictionary, 0, [], []
        return ends[0], ends[1]

    def ranks(self, listed: "pa.Array | None") -> tuple[np.ndarray, np.ndarray]:
        """The graph's ids, which are `listed` or else the known names, in ascending order.

        With them comes each known name's position among the ids, or -1 if it is not listed.
        """
        import pyarrow as pa
        import pyarrow.compute as pc

        ids = self.known
        if listed is not None:
            ids = pa.chunked_array(_chunks(listed) if len(listed) else [], ids.type).unique()
        ids = ids.sort()  # The order of UTF-8 bytes is that of code points, as in Python.
        positions = pc.index_in(self.known, ids)
        ranks = np.from_dlpack(positions.fill_null(-1) if positions.null_count else positions)
        return _as_strings(ids), ranks


def encode(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The names' UTF-8 bytes end to end, and the offset of each in them."""
    import pyarrow as pa

    _, offsets, text = pa.array(ids, pa.large_string()).buffers()
    starts = np.frombuffer(offsets, np.int64, len(ids) + 1)
    return np.frombuffer(text, np.uint8, starts[-1]), starts


def decode(text: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The inverse of `encode`."""
    import pyarrow as pa

    buffers = pa.py_buffer(offsets), pa.py_buffer(text)
    names = pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)
    names.validate(full=True)
    return _as_strings(names)


def _as_strings(names: "pa.Array") -> np.ndarray:
    if "pandas" in sys.modules or len(names) > _MOST_WITHOUT_PANDAS:
        return names.to_numpy(zero_copy_only=False)
    return np.array(names.to_pylist(), object)


def _chunks(names: "pa.Array | pa.ChunkedArray") -> "list[pa.Array]":
    import pyarrow as pa

    names = names.cast(pa.large_string())
    return names.chunks if isinstance(names, pa.ChunkedArray) else [names]
