"""How a whole program's machine code gets its arguments and its memory, and gives its answer.

The function takes one Python tuple and returns another, since converting arguments one by one in
ctypes would take longer than a search of a small graph. The tuple holds, in order:

- a Python function to call every few milliseconds. If that raises, the run ends;
- whether the graph is directed, and the graph's arrays in the order of `rows_read`;
- the value of each of the driver's parameters, and then the arrays of `passed_arrays`.

All other arrays are parts of one allocation, which the function makes and frees. It returns the
program's results as a tuple, or else the number of the check that failed. It is entered with the
GIL, and releases it while it works.
"""

from collections.abc import Sequence

from phasefit.graph.operators import nodes
from phasefit.graph.operators.flattening import extent_name
from phasefit.graph.operators.translation import Translation
from phasefit.translate.llvm.code import FLOATS, Code, Value, constant

OUT_OF_MEMORY = -2  # As a failure.

# The first fields of a NumPy array, which its C interface fixes.
_DATA_FIELD, _SHAPE_FIELD = object.__basicsize__, object.__basicsize__ + 16
_ARGUMENTS = Value("%arguments", "ptr")
# `part` tells LLVM that the arrays of one allocation do not overlap.
_HELPERS = """
declare ptr @PyMem_RawMalloc(i64)
declare void @PyMem_RawFree(ptr)
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyEval_SaveThread()
declare ptr @PyObject_CallNoArgs(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyErr_Occurred()
declare ptr @Py_BuildValue(ptr, ...)
declare ptr @memset(ptr, i32, i64)
@failure_format = private constant [2 x i8] c"L\\00"
define internal i1 @call_python(ptr %thread, ptr %function) cold noinline {
  call void @PyEval_RestoreThread(ptr %thread)
  %result = call ptr @PyObject_CallNoArgs(ptr %function)
  call void @Py_DecRef(ptr %result)
  call ptr @PyEval_SaveThread()
  %returned = icmp ne ptr %result, null
  ret i1 %returned
}
define internal ptr @allocate(i64 %size, i64 %zeroed) {
  %memory = call ptr @PyMem_RawMalloc(i64 %size)
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %end, label %zero
zero:
  call ptr @memset(ptr %memory, i32 0, i64 %zeroed)
  br label %end
end:
  ret ptr %memory
}
define internal noalias ptr @part(ptr %memory, i64 %offset) noinline optnone {
  %part = getelementptr i8, ptr %memory, i64 %offset
  ret ptr %part
}
!0 = !{}"""


def rows_read(program: Translation) -> list[str]:
    """The graph's arrays that a program is given.

    `in_edges` has, for each incoming edge, its position among the outgoing ones.
    """
    backward = [each for each in program.edge_maps if each.reverse]
    sides = ("out", "in") if backward or program.reads_incoming else ("out",)
    names = [f"{side}_{part}" for side in sides for part in ("offsets", "neighbors", "weights")]
    return names + ["in_edges"] * any(nodes.EDGE.name in m.function.reads() for m in backward)


def passed_arrays(program: Translation) -> list[str]:
    """The arrays from outside the driver, and then those that it makes and may return."""
    returned = (program.swapped | set(program.results)) - set(program.parameters.values())
    return [*program.captured_arrays, *(name for name in program.arrays if name in returned)]


class _Prologue(Code):
    def name(self, stem: str = "") -> str:
        return super().name(f"entry{stem}")


class Boundary:
    """Writes the code before and after a program's own. `parameters` are the driver's, in order."""

    def __init__(self, program: Translation, parameters: Sequence[str]) -> None:
        self._program, self._code = program, _Prologue()
        names = ["(poll)", nodes.DIRECTED.name, *rows_read(program)]
        names += [program.parameters.get(each, "(constant)") for each in parameters]
        self._places = {name: place for place, name in enumerate(names + passed_arrays(program))}
        # For each part of the allocation: its address, its bytes for each item, and its kind.
        self._parts: dict[str, tuple[Value, int, str]] = {}
        self.poll = self.object("(poll)")
        self.num_vertices = self._code.op("sub", self._extent("out_offsets", 0), 1)
        self.num_edges = self._extent("out_neighbors", 0)
        self.padded = self._code.op("add", self._code.op("or", self.num_vertices, 15), 17)
        self.thread, self.has_memory = Value("%thread", "ptr"), Value("%has_memory", "i1")

    def is_passed(self, name: str) -> bool:
        return name in self._places

    def object(self, name: str) -> Value:
        place = constant(self._places[name])
        return self._code.call("PyTuple_GetItem", [_ARGUMENTS, place], "ptr")

    def data(self, name: str) -> Value:
        """The address of a passed array's elements."""
        return self._code.load(self._code.at(self.object(name), _DATA_FIELD), "ptr")

    def number(self, name: str, element: str) -> Value:
        function = "PyFloat_AsDouble" if element in FLOATS else "PyLong_AsLongLong"
        value = self._code.call(
            function, [self.object(name)], element if element in FLOATS else "i64"
        )
        return self._code.convert("trunc", value, element)

    def extents(self, array: str) -> dict[str, Value]:
        """Those of a passed array that the program has variables for."""
        axes = range(len(self._program.arrays[array].shape))
        wanted = (axis for axis in axes if extent_name(array, axis) in self._program.slots)
        return {extent_name(array, axis): self._extent(array, axis) for axis in wanted}

    def memory(self, name: str, item_bytes: int, kind: str) -> Value:
        """An array of the run's own. Its kind is "edge", "vertex", or "zeroed" (for vertices).

        One for vertices has `padded` items, which is a few to spare.
        """
        part = Value(f"%part{len(self._parts)}", "ptr"), item_bytes, kind
        return self._parts.setdefault(name, part)[0]

    def bytes_for_each(self, *kinds: str) -> int:
        return sum(size for _, size, kind in self._parts.values() if kind in kinds)

    def leave(self, code: Code, failure: Value, results: Sequence[Value]) -> str:
        """End the program's `code`, and give the whole module. Arrays come as Python objects."""
        code.do("call void @PyMem_RawFree(ptr %memory)")
        code.do(f"call void @PyEval_RestoreThread({self.thread})")
        with code.when(
            code.emit(f"icmp ne {code.emit('call ptr @PyErr_Occurred()', 'ptr')}, null", "i1")
        ):
            code.leave("ret ptr null")
        with code.when(code.op("icmp ne", failure, 0)):
            code.leave(f"ret {_built(code, '@failure_format', [failure])}")
        letters = ""
        values: list[Value] = []
        for name, value in zip(self._program.results, results, strict=True):
            letter, value = _as_argument(code, value, self._program.dtype(name).kind)
            letters, values = letters + letter, [*values, value]
        code.do(f"ret {_built(code, '@format', values)}")
        self._allocate()
        return "\n".join([
            _HELPERS,
            f'@format = private constant [{len(letters) + 3} x i8] c"({letters})\\00"',
            *(self._code.declarations | code.declarations),
            f"define ptr @run({_ARGUMENTS}) nounwind {{",
            *self._code.body(),
            *code.body(),
            "}",
        ])  # fmt: skip

    def _extent(self, array: str, axis: int) -> Value:
        shape = self._code.load(self._code.at(self.object(array), _SHAPE_FIELD), "ptr")
        return self._code.load(self._code.at(shape, axis, "i64"), "i64")

    def _allocate(self) -> None:
        code, size, starts = self._code, constant(0), []
        edges = code.op("add", code.op("or", self.num_edges, 15), 1)
        for wanted, items in (("zeroed", self.padded), ("vertex", self.padded), ("edge", edges)):
            for address, item_bytes, kind in self._parts.values():
                if kind == wanted:
                    starts.append((address, size))
                    size = code.op("add", size, code.op("mul", items, item_bytes))
        zeroed = code.op("mul", self.padded, self.bytes_for_each("zeroed"))
        code.do(f"{self.thread.text} = call ptr @PyEval_SaveThread()")
        code.do(f"%memory = call ptr @allocate({size}, {zeroed})")
        code.do(f"{self.has_memory.text} = icmp ne ptr %memory, null")
        for address, start in starts:
            code.do(f"{address.text} = call ptr @part(ptr %memory, {start})")


def _as_argument(code: Code, value: Value, kind: str) -> tuple[str, Value]:
    """A result as `Py_BuildValue` takes it: its letter in the format, and its value."""
    if value.element == "ptr":
        return "O", value
    if kind == "f":
        return "d", code.convert("fpext", value, "double")
    whole = code.convert("sext" if kind == "i" else "zext", value, "i64")
    if kind == "b":
        return "N", code.call("PyBool_FromLong", [whole], "ptr")
    return "L" if kind == "i" else "K", whole


def _built(code: Code, form: str, values: Sequence[Value]) -> Value:
    arguments = ", ".join([f"ptr {form}", *map(str, values)])
    return code.emit(f"call ptr (ptr, ...) @Py_BuildValue({arguments})", "ptr")
