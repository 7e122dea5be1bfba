"""`g.table()` on the CPU: each worker has an entry for every vertex, so a look-up is one load.

An entry holds its value below the stamp of the call that wrote it. A new stamp thus empties the
table. The current stamp lies after the worker's last entry.
"""

from typing import TYPE_CHECKING

from phasefit.translate.llvm.code import Value, constant

if TYPE_CHECKING:
    from phasefit.graph.cpu.kernels.function import Function

_PADDING = 32  # Entries between two workers' tables.
_STEP = 2**32


def table_bytes(vertices: int, worker_count: int) -> int:
    return 8 * (vertices + _PADDING) * worker_count


class Table:
    """Making one emits the code that empties it."""

    def __init__(self, function: "Function", array: str) -> None:
        self._function, code = function, function.code
        self._array, vertices = function.slot(array, "ptr"), function.state("vertices")
        self._first = code.op(
            "mul", function.worker("index", "i64"), code.op("add", vertices, _PADDING)
        )
        self._stamp = code.op("add", code.load(self._entry(vertices), "i64"), _STEP)
        code.store(self._stamp, self._entry(vertices))
        with code.when(code.op("icmp eq", self._stamp, 0)), code.count(0, vertices) as key:
            code.store(constant(0), self._entry(key))  # The stamps have gone round.

    def load(self, key: Value) -> Value:
        code = self._function.code
        value = code.op("xor", code.load(self._entry(key), "i64"), self._stamp)
        current = self._function.choose(code.op("icmp ult", value, _STEP), value, constant(0))
        return code.convert("trunc", current, "i32")

    def store(self, key: Value, value: Value) -> None:
        code = self._function.code
        code.store(code.op("or", code.convert("zext", value, "i64"), self._stamp), self._entry(key))

    def _entry(self, key: Value) -> Value:
        code = self._function.code
        return code.at(code.at(self._array, self._first, "i64"), key, "i64")
