"""Renders a program's statements as CUDA C++ that uses kernel/state.cuh and kernel/updates.cuh."""

from collections.abc import Sequence

from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import SET, UNITE, Routine, Send
from phasefit.graph.operators.translation import Translation
from phasefit.translate import CudaRenderer, c_type, ir

# This bit of a message's `present` is set by a write that went straight to memory and counts.
DIRECT = 31

_SIDES = {"out": "job.outgoing", "in": "job.incoming"}


def kind_of(op: str) -> str:
    """Return the name of the struct in updates.cuh that implements an update."""
    return "Replace" if op == SET else op.title().replace("_", "")


class FunctionRenderer(CudaRenderer):
    """Renders an operator's function.

    A Send to one of the arrays in `parts` is added to the message, and not written to memory.
    """

    failure_value = ""  # What the function returns after a failed check.

    def __init__(self, program: Translation, parts: Sequence[str] = ()) -> None:
        super().__init__(ir.Function(program.name, (), program.types, ()))
        self.program, self.parts = program, parts

    def body(self, routine: Routine) -> list[str]:
        tables = [node for node in ir.walk(routine.body) if self._opens_table(node)]
        rest = nodes.rewrite(routine.body, lambda node: () if self._opens_table(node) else (node,))
        declared = [f"Table {self.plain_name(node.array)};" for node in tables]  # type: ignore[attr-defined]
        return [*dict.fromkeys(declared), *self.declarations(rest), *self.block(routine.body)]

    def allocate(self, node: ir.Allocate) -> list[str]:
        if not self._is_table(node.array):
            return []
        return [f"{self.plain_name(node.array)}.open(job, {self.name(node.array)}, vertex_);"]

    def store(self, node: ir.Store) -> list[str]:
        if not self._is_table(node.array):
            return super().store(node)
        key, value = map(self.expression, (node.indices[0], node.value))
        return [f"{self.plain_name(node.array)}.set({key}, {value});"]

    def plain_name(self, name: str) -> str:
        return super().name(name)

    def name(self, name: str) -> str:
        if name in self.program.arrays and name not in self.program.swapped:
            return f"job.arrays.{super().name(name)}"
        return "state.frame." * (name in self.program.slots) + super().name(name)

    def element(self, array: str, indices: Sequence[ir.Expr]) -> str:
        return f"{self.name(array)}[{self.expression(indices[0])}]"

    def load(self, node: ir.Load) -> str:
        index = self.expression(node.indices[0])
        if getattr(self.program.types[node.array], "scope", "") == "forest":
            return f"(long long)find_root({self.name(node.array)}, {index})"
        if self._is_table(node.array):
            return f"{self.plain_name(node.array)}.get({index})"
        if node.array not in nodes.SUPPLIED:
            return super().load(node)
        side, _, part = node.array.partition("_")
        special = {
            nodes.SET_SIZES: f"set_in({index}).sizes.vertices",
            nodes.LEVEL_COUNTS: f"(long long)state.stacks[{index}].depth",
            nodes.ORDER: f"(job.order ? __ldg(job.order + {index}) : {index})",
        }
        if node.array in special:
            return special[node.array]
        if part == "weights":
            return f"weight({_SIDES[side]}, {index})"
        return f"(long long)__ldg({_SIDES[side]}.{part} + {index})"

    def check(self, node: ir.Check) -> list[str]:
        failing = f"fail({self.program.check_number(node)}); return {self.failure_value};"
        return [f"if (!{self.expression(node.condition)}) {{ {failing} }}"]

    def accumulate(self, node: ir.Accumulate) -> list[str]:
        if node.op == UNITE:
            ends = ", ".join(map(self.expression, (node.indices[0], node.value)))
            return [f"unite({self.name(node.array)}, {ends});"]
        return [f"{self._update(node)};"]

    def if_(self, node: ir.If) -> list[str]:
        match node:
            case ir.If(_, condition, (Send() as send,), ()) if self._is_branch_free(send):
                return self.send(send, f"live & {self.expression(condition)}")
        return super().if_(node)

    def send(self, node: Send, wanted: str = "true") -> list[str]:
        value = self._typed(node.value)
        if node.gathered:
            part = self.parts.index(node.array)
            kept = f"message.present, {part}, message.part{part}"
            return [f"accumulate<{kind_of(node.op)}>({kept}, {value}, {wanted});"]
        if node.op == SET:
            store = f"{self.element(node.array, node.indices)} = {value};"
            return [store, f"message.present |= 1u << {DIRECT};"]
        return [f"message.present |= unsigned({self._update(node)}) << {DIRECT};"]

    def _is_table(self, array: str) -> bool:
        return getattr(self.program.types[array], "scope", "") == "private"

    def _opens_table(self, node: ir.Stmt) -> bool:
        return isinstance(node, ir.Allocate) and self._is_table(node.array)

    def _is_branch_free(self, send: Send) -> bool:
        return any(
            each.test and any(s is send for s in each.sends) for each in self.program.edge_maps
        )

    def _update(self, node: ir.Accumulate) -> str:
        place = self.element(node.array, node.indices)
        is_local = not isinstance(self.program.types[node.array], nodes.Storage)
        return f"update<{kind_of(node.op)}>(&{place}, {self._typed(node.value)}, {int(is_local)})"

    def _typed(self, value: ir.Expr) -> str:
        return f"({c_type(value.dtype)}){self.expression(value)}"


class PriorityRenderer(FunctionRenderer):
    """Renders a priority function, with loads that bypass the L1 cache.

    A thread reads a priority right after its own atomic update, which that cache has not seen.
    """

    def load(self, node: ir.Load) -> str:
        return f"pf::load_volatile(&{self.element(node.array, node.indices)})"


class DriverRenderer(FunctionRenderer):
    """Renders the driver as a coroutine.

    It returns at each operator call and each store to an array. When it is called again, a switch
    on `state.resume` jumps to the label after that return.
    """

    def __init__(self, program: Translation) -> None:
        super().__init__(program)
        self._labels = 0

    def lines(self) -> list[str]:
        body = self.block(self.program.driver)
        jumps = [f"    case {label}: goto after{label};" for label in range(1, self._labels + 1)]
        return ["switch (state.resume) {", *jumps, "}", *body, "return FINISH;"]

    def load(self, node: ir.Load) -> str:
        text = super().load(node)
        return f"read_by_driver({text})" if node.array in self.program.written else text

    def call(self, node: nodes.Call) -> list[str]:
        lines, operator = self._leave(str(node.number)), self.program.operators[node.number]
        mapping = getattr(operator, "then", None) or operator
        for number, total in enumerate(getattr(mapping, "totals", ())):
            kind = f"Reduction::{mapping.reduction.upper()}, {c_type(total.dtype)}"  # type: ignore[union-attr]
            lines.append(f"{self.var(total)} = total<{kind}>({number});")
        return lines

    def store(self, node: ir.Store) -> list[str]:
        place = self.element(node.array, node.indices)
        return self._leave(f"store_for_driver(&{place}, {self._typed(node.value)})")

    def swap(self, node: nodes.Swap) -> list[str]:
        first, second = self.name(node.first), self.name(node.second)
        return [f"{{ auto* kept = {first}; {first} = {second}; {second} = kept; }}"]

    def check(self, node: ir.Check) -> list[str]:
        failing = f"state.failure = {self.program.check_number(node)}; return FINISH;"
        return [f"if (!{self.expression(node.condition)}) {{ {failing} }}"]

    def return_(self, node: ir.Return) -> list[str]:
        return ["return FINISH;"]

    def _leave(self, request: str) -> list[str]:
        self._labels += 1
        return [f"state.resume = {self._labels};", f"return {request};", f"after{self._labels}:;"]
