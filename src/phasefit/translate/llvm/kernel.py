"""`@kernel` compiles one of our own plain functions for the CPU, without numba.

    @kernel
    def total(values):
        result = 0.0
        for value in values:
            result += value
        return result

Arguments are numbers, C-contiguous NumPy arrays, None, or tuples of those. The function may make
arrays for its own use, and returns one number or nothing. Indices are trusted and never negative.
It is compiled for each combination of types in about a tenth of a second, and releases the GIL.
Ctrl-C stops it within a `while` loop.
"""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.llvm import native
from phasefit.translate.llvm.code import Value, constant, element_of
from phasefit.translate.llvm.scalar import ScalarRenderer
from phasefit.translate.source import parse
from phasefit.translate.statements import Lowering, lower_with_types
from phasefit.translate.values import Static

# Where NumPy's C interface has an array's data and its shape. Python is far slower at finding them.
_DATA = object.__basicsize__
_SHAPE = _DATA + 16
_FRAME = Value("%frame", "ptr")
# With this kind of prototype, ctypes raises the error that a signal's handler has left.
_RUN = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)
_TURNS_PER_CHECK = 1 << 17


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, which now runs as machine code."""
    compiled: dict[tuple[Any, ...], _Compiled] = {}

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        values: list[Any] = []
        kinds = _kinds(args, values)
        return (compiled.get(kinds) or compiled.setdefault(kinds, _Compiled(function, kinds)))(
            values
        )

    return call


def _kinds(args: tuple[Any, ...], values: list[Any]) -> tuple[Any, ...]:
    """The arguments' types. Their numbers, and the addresses of their arrays, go to `values`."""
    kinds: list[Any] = []
    for each in args:
        if isinstance(each, np.ndarray):
            if not each.flags.c_contiguous:
                raise ValueError("a kernel's arrays must be C-contiguous")
            kinds.append(each.dtype.char * each.ndim)  # Such as "dd" for a matrix of float64.
            values.append(id(each))
        elif isinstance(each, tuple):
            kinds.append(_kinds(each, values))
        elif each is None:
            kinds.append(None)
        else:
            kinds.append(float if isinstance(each, float | np.floating) else int)
            values.append(each)
    return tuple(kinds)


class _Compiled:
    """It is given a frame: a word for each value among the arguments, and one for the result."""

    def __init__(self, function: Any, kinds: tuple[Any, ...]) -> None:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        arguments = {n: Static(_Parameter(kind)) for n, kind in zip(names, kinds, strict=True)}
        lowered = lower_with_types(_Lowering, parse(function), arguments, checked=False)
        self._module = native.Program(_Renderer(lowered).text(), native.host())
        self._run = _RUN(self._module.address("run"))
        codes = ["d" if lowered.types[name] is ir.FLOAT else "q" for name in lowered.inputs]
        self._layout = struct.Struct("".join(codes) + "q")
        self._new_frame = ctypes.c_char * self._layout.size
        self._result = next((dtype.char for dtype in lowered.result_types()), None)

    def __call__(self, values: list[Any]) -> Any:
        frame = self._new_frame()
        self._layout.pack_into(frame, 0, *values, 0)
        if not self._run(frame):
            raise MemoryError
        return self._result and struct.unpack_from(self._result, frame, len(frame) - 8)[0]


class _Parameter:
    """One of `_kinds`, on its way through the translator."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind


class _Lowering(Lowering):
    """The plain subset, with tuples as parameters and without negative indices."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.inputs: list[str] = []  # The variables and arrays in the frame.

    def known(self, value: Any, stem: str = "table") -> Any:
        if not isinstance(value, _Parameter):
            return super().known(value, stem)
        match value.kind:
            case None:
                return Static(None)
            case tuple(kinds):
                return tuple(self.known(_Parameter(kind), stem) for kind in kinds)
            case str(chars):
                view = self.view(stem, ir.Array(np.dtype(chars[0]), (None,) * len(chars)))
                self.inputs.append(view.array)
                return view
        dtype = ir.FLOAT if value.kind is float else ir.INT
        self.inputs.append(self.declare(stem, dtype))
        return ir.Var(dtype, self.inputs[-1], weak=True)

    def _bounded(self, index: ir.Expr, extent: ir.Expr) -> ir.Expr:
        return index


class _Turn(ir.Stmt):
    """The start of a turn of a `while` loop."""


class _Renderer(ScalarRenderer):
    """An array is a variable for its address, and one for each of its extents."""

    def __init__(self, lowered: _Lowering) -> None:
        super().__init__()
        self._lowered = lowered
        self._variables: dict[str, Value] = {}
        self._thread = self.code.call("PyEval_SaveThread", [], "ptr")

    def text(self) -> str:
        code, lowered = self.code, self._lowered
        for place, name in enumerate(lowered.inputs):
            word, kind = code.at(_FRAME, place, "i64"), lowered.types[name]
            if not isinstance(kind, ir.Array):
                self.write(name, code.load(word, element_of(kind)))
                continue
            array = code.load(word, "ptr")
            self.write(name, code.load(code.at(array, _DATA), "ptr"))
            shape = code.load(code.at(array, _SHAPE), "ptr")
            for axis in range(len(kind.shape)):
                self.write(f"{name} {axis}", code.load(code.at(shape, axis, "i64"), "i64"))
        self.block(tuple(lowered.block))
        code.begin("end")
        for name in self._local_arrays():
            code.call("free", [self._variable(name, "ptr")], "void")
        code.call("PyEval_RestoreThread", [self._thread], "void")
        code.do(f"ret {code.invert(self._variable('out of memory', 'i1'))}")
        head = f"define zeroext i1 @run({_FRAME}) nounwind {{"
        return "\n".join([*code.declarations, head, *code.body(), "}"])

    def read(self, variable: ir.Var) -> Value:
        return self._variable(variable.name, element_of(variable.dtype))

    def write(self, name: str, value: Value) -> None:
        self.code.store(value, self._address(name, value.element))

    def expression(self, node: ir.Expr) -> Value:
        if isinstance(node, ir.Extent):
            return self._variable(f"{node.array} {node.axis}", "i64")
        return super().expression(node)

    def load(self, node: ir.Load) -> Value:
        if node.dtype == ir.BOOL:
            return self.code.op("icmp ne", self.code.load(self._element(node), "i8"), 0)
        return self.code.load(self._element(node), element_of(node.dtype))

    def statement(self, node: ir.Stmt) -> None:
        if isinstance(node, ir.While):
            node = ir.While(node.where, (_Turn(node.where), *node.body))
        super().statement(node)

    def effect(self, node: ir.Stmt) -> None:
        code = self.code
        match node:
            case _Turn():
                self._check_signals_at_times()
            case ir.Store(value=value):
                self._store(self.expression(value), self._element(node))
            case ir.Allocate(_, array, shape):
                code.call("free", [self._variable(array, "ptr")], "void")
                size = constant(self._item_bytes(array))
                for axis, extent in enumerate(map(self.expression, shape)):
                    self.write(f"{array} {axis}", extent)
                    size = code.op("mul", size, extent)
                self.write(array, memory := code.call("malloc", [code.op("add", size, 1)], "ptr"))
                self.write("out of memory", failed := code.emit(f"icmp eq {memory}, null", "i1"))
                code.jump_unless(code.invert(failed), "end")
            case _:
                assert isinstance(node, ir.Return), node
                for value in node.values:
                    last = code.at(_FRAME, len(self._lowered.inputs), "i64")
                    self._store(self.expression(value), last)
                code.jump("end")

    def _check_signals_at_times(self) -> None:
        code = self.code
        self.write("loop turns", turns := code.op("add", self._variable("loop turns", "i64"), 1))
        with code.when(code.op("icmp eq", code.op("urem", turns, _TURNS_PER_CHECK), 0)):
            code.call("PyEval_RestoreThread", [self._thread], "void")
            status = code.call("PyErr_CheckSignals", [], "i32")
            code.call("PyEval_SaveThread", [], "ptr")
            code.jump_unless(code.op("icmp eq", status, 0), "end")

    def _local_arrays(self) -> list[str]:
        statements = ir.walk(tuple(self._lowered.block))
        return [node.array for node in statements if isinstance(node, ir.Allocate)]

    def _address(self, name: str, element: str) -> Value:
        if name not in self._variables:
            self._variables[name] = self.code.variable(element)
        return self._variables[name]

    def _variable(self, name: str, element: str) -> Value:
        return self.code.load(self._address(name, element), element)

    def _store(self, value: Value, address: Value) -> None:
        is_bit = value.element == "i1"
        self.code.store(self.code.convert("zext", value, "i8") if is_bit else value, address)

    def _item_bytes(self, array: str) -> int:
        kind = self._lowered.types[array]
        assert isinstance(kind, ir.Array)
        return kind.dtype.itemsize

    def _element(self, access: ir.Load | ir.Store) -> Value:
        code, (index, *others) = self.code, map(self.expression, access.indices)
        for axis, other in enumerate(others, 1):
            width = self._variable(f"{access.array} {axis}", "i64")
            index = code.op("add", code.op("mul", index, width), other)
        element = f"i{8 * self._item_bytes(access.array)}"
        return code.at(self._variable(access.array, "ptr"), index, element)
