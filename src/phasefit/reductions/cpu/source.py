"""The whole LLVM module for a plan, and the layout of the frame that it is called with."""

from pathlib import Path

from phasefit.reductions.cpu.code import Code, Value, constant
from phasefit.reductions.cpu.control import Row, Rows
from phasefit.reductions.cpu.memory import Memory
from phasefit.reductions.cpu.plan import ROWS_PER_PARTIAL, Plan

# A frame's first words. One word follows for each input.
CHILDREN, FAILED_CHECK, FAILED_ROW, HEADER = 0, 2, 3, 4

_THREADS = Path(__file__).with_name("threads.ll").read_text()


class Source:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.code = plan, Code()
        self.memory = Memory(plan, self.code)
        start, stop = self.memory.input("i64", "start"), self.memory.input("i64", "stop")
        if plan.lanes > 1:
            start = self._blocks(start, stop)
        with self.code.count(start, stop) as row:
            Row(self.memory, row).body(plan.scalar.body)
        self.inputs = self.memory.inputs
        self.text = self._module()

    def _blocks(self, start: Value, stop: Value) -> Value:
        """Run every whole block, and give the first row that is left."""
        code, plan, memory = self.code, self.plan, self.memory
        end = code.op("add", start, code.op("and", code.op("sub", stop, start), -plan.lanes))
        widths = [region.lanes for name, region in plan.partials.items() if name in plan.narrow]
        stretch = ROWS_PER_PARTIAL * widths[0] if widths else 2**48
        memory.flush_partials(keep=False)
        with code.count(start, end, stretch) as first:
            last = code.intrinsic("smin", code.op("add", first, stretch), end)
            with code.count(first, last, plan.lanes) as row:
                memory.stage(row)
                Rows(memory, row).body(plan.vector.body)
            memory.flush_partials()
        return end

    def _module(self) -> str:
        values, bits = self.inputs.values(), 8 * self.plan.target.vector_bytes
        parameters = ", ".join(
            f"ptr noalias {v.text}" if v.element == "ptr" else str(v) for v in values
        )
        unpack, frame = Code(), Value("%frame", "ptr")
        args = [
            unpack.load(unpack.at(frame, HEADER + number, "i64"), value.element)
            for number, value in enumerate(values)
        ]
        failed = unpack.emit(f"call i64 @rows({', '.join(map(str, args))})", "i64")
        unpack.store(failed, unpack.at(frame, constant(FAILED_CHECK), "i64"))
        return "\n".join([
            f"; {self.plan.scalar.name}",
            *(f";   {line}" for line in self.plan.describe() if not line.startswith("line")),
            *self.code.declarations,
            "",
            "; Returns 0, or the number of the check that failed.",
            f"define internal i64 @rows({parameters}) #0 {{",
            *self.code.body(),
            "  ret i64 0",
            "}",
            "",
            "define internal void @work(ptr %frame) {",
            *unpack.body(),
            "  ret void",
            "}",
            "",
            "attributes #0 = { noinline nounwind "
            f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" }}',
            "",
            _THREADS,
        ])  # fmt: skip
