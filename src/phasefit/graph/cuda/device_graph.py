"""A graph's arrays on the GPU. Each is uploaded once, and kept in the layout's cache."""

import numpy as np

from phasefit.device.arrays import DeviceArray
from phasefit.device.base import Gpu
from phasefit.graph.cuda import functions, source
from phasefit.graph.layouts import Layout
from phasefit.graph.operators.nodes import EDGE
from phasefit.graph.operators.translation import Translation

_THREADS = 256


class DeviceGraph:
    """The arrays of a layout that one program reads."""

    def __init__(self, gpu: Gpu, layout: Layout, code: Translation) -> None:
        self._gpu, self._layout, self._graph = gpu, layout, layout.rows
        self._arrays: dict[str, DeviceArray] = layout.cache.setdefault(gpu, {})
        backward = [each for each in code.edge_maps if each.sends or each.reverse]
        incoming = (backward or code.reads_incoming) and self._graph.directed
        self._sides = ("outgoing", "incoming" if incoming else "outgoing")
        self._weights = code.reads_weights and self._graph.weighted
        self._reads_edge_index = any(EDGE.name in each.function.reads() for each in backward)
        self._probes_parents = any(map(functions.probes_parents, code.edge_maps))
        numbering = {"order": layout.order, "rank": layout.rank}
        self._numbering = {name: array for name, array in numbering.items() if array is not None}

    def missing_bytes(self) -> int:
        """Return the bytes that are still to be allocated, without building the incoming rows."""
        rows = self._graph.outgoing.arrays
        sizes = {name: array.nbytes for name, array in self._numbering.items()}
        sizes |= {f"{side} {part}": rows[part].nbytes for side, part in self._row_parts()}
        sizes["likely parents"] = 4 * self._graph.num_vertices * self._probes_parents
        sizes["incoming edges"] = 8 * self._layout.num_edges * self._reads_edge_index
        return sum(size for name, size in sizes.items() if name not in self._arrays)

    def arguments(self) -> list[DeviceArray | None]:
        """Upload what is missing, and return the arrays in the order of the kernel's parameters."""
        wanted = self._numbering | {
            f"{side} {part}": getattr(self._graph, side).arrays[part]
            for side, part in self._row_parts()
        }
        if self._reads_edge_index:
            wanted["incoming edges"] = self._layout.incoming_edges
        for name in wanted.keys() - self._arrays.keys():
            self._arrays[name] = self._gpu.upload(wanted[name])
        others = map(self._arrays.get, ("incoming edges", "order", "rank"))
        return [*self._rows(), *others, self._likely_parents() if self._probes_parents else None]

    def ids(self) -> DeviceArray:
        if "ids" not in self._arrays:
            self._arrays["ids"] = self._gpu.upload(self._graph.ids)
        return self._arrays["ids"]

    def _rows(self) -> list[DeviceArray | None]:
        """Return the offsets, neighbours and weights of the outgoing rows, then the incoming."""
        parts = [self._arrays[f"{side} {part}"] for side, part in self._row_parts()]
        return [*parts] if self._weights else [*parts[:2], None, *parts[2:], None]

    def _likely_parents(self) -> DeviceArray:
        """Return the neighbour of each vertex that a search's pull tries first."""
        if "likely parents" not in self._arrays:
            out_offsets, _, _, in_offsets, in_neighbors, _ = self._rows()
            vertices = self._graph.num_vertices
            parents = self._gpu.empty(vertices, np.int32)
            kernel = self._gpu.compile(source.of_likely_parents())["find_likely_parents"]
            arguments = vertices, in_offsets, in_neighbors, out_offsets, parents
            self._gpu.launch(kernel, -(-vertices // _THREADS), _THREADS, *arguments)
            self._arrays["likely parents"] = parents
        return self._arrays["likely parents"]

    def _row_parts(self) -> list[tuple[str, str]]:
        parts = ("offsets", "neighbors", "weights") if self._weights else ("offsets", "neighbors")
        return [(side, part) for side in self._sides for part in parts]
