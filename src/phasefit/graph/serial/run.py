"""Compiling a whole program, and calling it on a graph."""

import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from phasefit import memory
from phasefit.graph.backend import Call
from phasefit.graph.layouts import Layout
from phasefit.graph.operators import nodes
from phasefit.graph.operators.translation import Translation
from phasefit.graph.serial.operators import WholeProgram
from phasefit.graph.serial.statements import ROWS, padded
from phasefit.translate.llvm import native

# With this kind of prototype, ctypes keeps the GIL and raises what `poll` has raised.
_RUN = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3, ctypes.py_object)
_BYTE = np.dtype(np.uint8)

_compiled: "weakref.WeakKeyDictionary[Translation, dict[Any, Compiled]]"
_compiled = weakref.WeakKeyDictionary()


def compiled(call: Call) -> "Compiled":
    """The machine code for a call, which is made or loaded once."""
    code, weights = call.code, call.layout.rows.outgoing.weights
    weight_type = weights.dtype if code.reads_weights and weights is not None else None
    known = _compiled.setdefault(code, {})
    key = getattr(weight_type, "char", None)  # A float64 dtype compares equal to None.
    return known.get(key) or known.setdefault(key, Compiled(code, weight_type))


class Compiled:
    """A translation's machine code, for graphs whose weights have one type."""

    def __init__(self, code: Translation, weight_type: np.dtype | None) -> None:
        renderer = WholeProgram(code, weight_type)
        self._module = native.Program(renderer.text(), native.host())
        self._run = _RUN(self._module.address("run"))
        self._scratch_bytes = renderer.scratch_bytes
        reversed_maps = [each for each in code.edge_maps if each.reverse]
        self._reads_incoming = bool(reversed_maps) or code.reads_incoming
        self._numbers_incoming = any(nodes.EDGE.name in m.function.reads() for m in reversed_maps)

    def __call__(self, call: Call, poll: Callable[[], None]) -> Any:
        """The call's answer. `poll` is called every few milliseconds, and may raise."""
        code, frame = call.code, call.frame()
        arrays = {}  # By their addresses, since the driver may exchange them.
        for name in code.arrays:
            array = call.inputs.get(name)
            if array is None:
                array = _zeros(call.shape(name), code.dtype(name))
            elif name in code.written or name in code.results:
                array = array.copy()
            frame[code.slots[name]] = address = array.ctypes.data
            arrays[address] = array
        scratch = _zeros((self._scratch_bytes * padded(len(call.layout.rows.ids)),), _BYTE)
        rows = self._rows(call.layout)
        if failure := self._run(frame.ctypes.data, rows, scratch.ctypes.data, poll):
            raise call.failure(failure)
        returned = (name for name in code.results if name in code.arrays)
        return call.answer(frame, {name: arrays[frame[code.slots[name]]] for name in returned})

    def _rows(self, layout: Layout) -> Any:
        """The addresses of the graph's arrays, in the order of ROWS."""
        key = "serial", self._reads_incoming, self._numbers_incoming
        if key not in layout.cache:
            sides = {"out": layout.rows.outgoing}
            if self._reads_incoming:
                sides["in"] = layout.rows.incoming
            arrays = {
                f"{side}_{part}": array
                for side, adjacency in sides.items()
                for part, array in adjacency.arrays.items()
            }
            if self._numbers_incoming:
                arrays["in_edges"] = layout.incoming_edges
            addresses = [arrays[name].ctypes.data if name in arrays else None for name in ROWS]
            # The arrays are kept too, since two threads may each have built the incoming rows.
            layout.cache.setdefault(key, ((ctypes.c_void_p * len(ROWS))(*addresses), arrays))
        return layout.cache[key][0]


def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    memory.require(math.prod(shape) * dtype.itemsize, "A run on this graph")
    return np.zeros(shape, dtype)
