"""The program's driver as a function that returns at each call, and resumes after the last one."""

from phasefit.graph.cpu.kernels.function import STATE_AT, Function, Shape, stored_as
from phasefit.graph.cpu.kernels.results import Totals
from phasefit.graph.cpu.records import SET, STACK, STATE, WORKER
from phasefit.graph.operators import nodes
from phasefit.graph.operators.translation import Translation
from phasefit.translate import ir
from phasefit.translate.llvm.code import Value, constant

# Where the size of a set and the depth of a stack are found.
_SIZES = {nodes.SET_SIZES: ("sets", SET, "count"), nodes.LEVEL_COUNTS: ("stacks", STACK, "depth")}


class DriverFunction(Function):
    signature = (STATE_AT,)

    def __init__(self, program: Translation, shape: Shape) -> None:
        super().__init__(program, shape, "driver")
        calls = range(1, len(program.operators) + 1)
        cases = " ".join(f"i64 {call}, label %after{call}" for call in calls)
        self.code.leave(f"switch {self.state('resume')}, label %start [{cases}]")
        self.code.begin("start")
        self.block(program.driver)
        self._set("finished", 1)

    def slot(self, name: str, element: str) -> Value:
        return self.code.load(self._place(name), element)

    def write(self, name: str, value: Value) -> None:
        self.code.store(self._to_memory(value), self._place(name))

    def load(self, node: ir.Load) -> Value:
        if node.array not in _SIZES:
            return super().load(node)
        field, record, size = _SIZES[node.array]
        code, number = self.code, self.expression(node.indices[0])
        place = code.at(self.state(field, "ptr"), code.op("mul", number, record.size))
        return code.load(code.at(place, record.offset(size)), stored_as(node.dtype))

    def effect(self, node: ir.Stmt) -> None:
        match node:
            case nodes.Call(number=number):
                self._set("call", number + 1)
                self._set("resume", number + 1)
                self.code.leave("ret void")
                self.code.begin(f"after{number + 1}")
                operator = self.program.operators[number]
                self._collect_totals(getattr(operator, "then", None) or operator)
            case nodes.Swap(_, first, second):
                a, b = self.slot(first, "ptr"), self.slot(second, "ptr")
                self.write(first, b)
                self.write(second, a)
            case ir.Return():
                self._set("finished", 1)
                self.code.leave("ret void")
            case _:
                super().effect(node)

    def _collect_totals(self, operator: nodes.Operator) -> None:
        if isinstance(operator, nodes.VertexMap) and operator.totals:
            code, totals = self.code, Totals(self, operator)
            with code.count(0, self.state("width")) as index:
                totals.add_worker(
                    code.at(self.state("workers", "ptr"), code.op("mul", index, WORKER.size))
                )
            for total, value in zip(operator.totals, totals.values(), strict=True):
                self.write(total.name, value)

    def _place(self, name: str) -> Value:
        return self.code.at(self.state("frame", "ptr", alone=True), self.program.slots[name], "i64")

    def _set(self, field: str, number: int) -> None:
        self.code.store(constant(number), self.code.at(STATE_AT, STATE.offset(field)))
