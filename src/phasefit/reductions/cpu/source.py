"""The whole LLVM module for a plan, and the layout of the frame that it is called with."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from phasefit.reductions.cpu.inner import BRIEF_HINTS
from phasefit.reductions.cpu.memory import Memory
from phasefit.reductions.cpu.negative_indices import with_rare_wrapping
from phasefit.reductions.cpu.plan import ROWS_PER_PARTIAL, Plan
from phasefit.reductions.cpu.row import Row
from phasefit.reductions.cpu.rows import Rows
from phasefit.translate.llvm.code import Code, Value

# A frame's first words. One word follows for each input. There is a frame for each stretch of
# rows. Thread n takes its workspace from frame n, whichever stretch it runs, and counts there how
# many of its share have been taken. The first frame has the direction and the earliest failure.
FIRST_FRAME, NUMBER, THREADS, SHARE, TAKEN, BACKWARDS, FAILED = range(7)
FAILED_CHECK, FAILED_ROW, HEADER = range(7, 10)
WORKSPACE = ("locals", "stages", "partials")
_IN_FIRST_FRAME = ("array", "scalar")  # These change from call to call.

# An array is passed as its Python object, which is quicker than asking NumPy for the address. In
# NumPy's C interface, the pointer to the data is the first field after the object's header.
_DATA_OFFSET = object.__basicsize__

_SIGNALS = Path(__file__).with_name("signals.ll").read_text()


class Source:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.code = plan, Code()
        self.memory = Memory(plan, self.code)
        start, stop = self.memory.input("i64", "start"), self.memory.input("i64", "stop")
        if plan.lanes > 1:
            start = self._blocks(start, stop)
        with self._legs(start, stop, plan.pace.leg(plan.scalar.body), 1) as row:
            Row(self.memory, row).body(with_rare_wrapping(plan.scalar.body))
        self.inputs = self.memory.inputs
        self.text = self._module()

    @contextmanager
    def _legs(self, start: Value, stop: Value, leg: int, lanes: int) -> Iterator[Value]:
        """A loop over rows or blocks, which pauses after each leg to add up and to tick."""
        code = self.code
        with code.count(start, stop, leg) as first:
            last = code.intrinsic("smin", code.op("add", first, leg), stop)
            with code.count(first, last, lanes) as row:
                yield row
            if lanes > 1:
                self.memory.flush_partials()
            self.memory.tick(leg // lanes * self.plan.pace.silent_work(self.plan.scalar.body))

    def _blocks(self, start: Value, stop: Value) -> Value:
        """Run every whole block, and give the first row that is left."""
        code, plan, memory = self.code, self.plan, self.memory
        end = code.op("add", start, code.op("and", code.op("sub", stop, start), -plan.lanes))
        widths = [region.lanes for name, region in plan.partials.items() if name in plan.narrow]
        leg = plan.pace.leg(plan.scalar.body) * plan.lanes
        leg = min(leg, ROWS_PER_PARTIAL * widths[0]) if widths else leg
        memory.flush_partials(keep=False)
        with self._legs(start, end, leg, plan.lanes) as row:
            memory.stage(row)
            Rows(memory, row).body(plan.vector.body)
            memory.write_back(row)
        return end

    def _work(self) -> list[str]:
        """Take the stretches of this thread's own share, and then what is left of the others'."""
        code, own, width = Code(), Value("%frame", "ptr"), HEADER + len(self.inputs)

        def word(frame: Value, number: int, element: str = "i64") -> Value:
            return code.load(code.at(frame, number, "i64"), element)

        first, threads, share = word(own, FIRST_FRAME, "ptr"), word(own, THREADS), word(own, SHARE)
        earliest = code.at(first, FAILED, "i64")
        homes: dict[Hashable, Value] = dict.fromkeys(WORKSPACE, own)
        homes |= dict.fromkeys(_IN_FIRST_FRAME, first)
        with code.count(0, threads) as turn:
            owner = code.op("urem", code.op("add", word(own, NUMBER), turn), threads)
            counter = code.at(first, code.op("add", code.op("mul", owner, width), TAKEN), "i64")
            code.begin("take")
            taken = code.emit(f"atomicrmw add {counter}, i64 1 monotonic", "i64")
            with code.when(code.op("icmp slt", taken, share)):
                from_end = code.op("sub", code.op("sub", share, 1), taken)
                taken = code.select(code.op("icmp ne", word(first, BACKWARDS), 0), from_end, taken)
                stretch = code.op("add", code.op("mul", owner, share), taken)
                # Only the earliest failure is reported, so no stretch after a failed one need run.
                known = code.emit(f"load atomic i64, {earliest} monotonic, align 8", "i64")
                code.jump_unless(code.op("icmp slt", stretch, known), "take")
                frame = code.at(first, code.op("mul", stretch, width), "i64")
                args = []
                for number, (key, value) in enumerate(self.inputs.items(), HEADER):
                    arg = word(homes.get(key[0], frame), number, value.element)
                    is_array = key[0] == "array"
                    args.append(code.load(code.at(arg, _DATA_OFFSET), "ptr") if is_array else arg)
                failed = code.emit(f"call i64 @rows({', '.join(map(str, args))})", "i64")
                code.jump_unless(code.op("icmp ne", failed, 0), "take")
                code.store(failed, code.at(frame, FAILED_CHECK, "i64"))
                stretch = code.select(code.op("icmp slt", failed, 0), -1, stretch)
                code.emit(f"atomicrmw min {earliest}, {stretch} monotonic", "i64")
                code.jump("take")
        return code.body()

    def _module(self) -> str:
        values, bits = self.inputs.values(), 8 * self.plan.target.vector_bytes
        parameters = ", ".join(
            f"ptr noalias {v.text}" if v.element == "ptr" else str(v) for v in values
        )
        return "\n".join([
            f"; {self.plan.scalar.name}",
            *(f";   {line}" for line in self.plan.describe() if not line.startswith("line")),
            *self.code.declarations,
            "",
            "; Returns 0, the number of the check that failed, or -1 after a signal.",
            f"define internal i64 @rows({parameters}) #0 {{",
            *self.code.body(),
            "  ret i64 0",
            "}",
            "",
            "define void @run(ptr %frame) {",
            *self._work(),
            "  ret void",
            "}",
            "",
            "attributes #0 = { noinline nounwind "
            f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" }}',
            "",
            BRIEF_HINTS,
            _SIGNALS,
        ])  # fmt: skip
