"""Writes one LLVM function as text. Wherever a scalar meets a vector, it is broadcast."""

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

_INTEGERS = {1: "i8", 2: "i16", 4: "i32", 8: "i64"}
BYTES = {"i1": 1, "float": 4, "double": 8} | {name: size for size, name in _INTEGERS.items()}
FLOATS = ("float", "double")
_SUFFIXES = {"float": "f32", "double": "f64", "ptr": "p0"}


def element_of(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return FLOATS[dtype.itemsize == 8]
    return "i1" if dtype.kind == "b" else _INTEGERS[dtype.itemsize]


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


class Value(NamedTuple):
    text: str
    element: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        """How an intrinsic's name spells the type."""
        return f"v{self.lanes}" * (self.lanes > 1) + _SUFFIXES.get(self.element, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def constant(number: Any, element: str = "i64") -> Value:
    if element in FLOATS:
        rounded = float(np.float32(number) if element == "float" else number)
        return Value(f"0x{struct.pack('>d', rounded).hex()}", element)
    return Value(str(int(number)), element)


def vector(numbers: Sequence[int], element: str) -> Value:
    items = ", ".join(f"{element} {number}" for number in numbers)
    return Value(f"<{items}>", element, len(numbers))


class Code:
    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def body(self) -> list[str]:
        return [*self._variables, *self._lines]

    def name(self, stem: str = "") -> str:
        return f"{stem.encode('ascii', 'ignore').decode()}.{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, instruction: str, element: str, lanes: int = 1) -> Value:
        name = f"%{self.name()}"
        self.do(f"{name} = {instruction}")
        return Value(name, element, lanes)

    def spread(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        empty = type_of(value.element, lanes)
        first = self.emit(f"insertelement {empty} poison, {value}, i32 0", value.element, lanes)
        return self.shuffle(first, first, [0] * lanes)

    def alike(self, *values: Value | float) -> list[Value]:
        """Operands with the same number of lanes. A bare number takes the first's type."""
        given = [value for value in values if isinstance(value, Value)]
        lanes, element = max(value.lanes for value in given), given[0].element
        return [
            self.spread(value if isinstance(value, Value) else constant(value, element), lanes)
            for value in values
        ]

    def op(self, opcode: str, left: Value | float, right: Value | float) -> Value:
        a, b = self.alike(left, right)
        element = "i1" if opcode.startswith(("icmp", "fcmp")) else a.element
        return self.emit(f"{opcode} {a}, {b.text}", element, a.lanes)

    def invert(self, value: Value) -> Value:
        return self.op("xor", value, -1)

    def select(self, condition: Value, if_true: Value | float, if_false: Value | float) -> Value:
        a, b = self.alike(if_true, if_false)
        lanes = max(a.lanes, condition.lanes)
        a, b = self.spread(a, lanes), self.spread(b, lanes)
        return self.emit(f"select {condition}, {a}, {b}", a.element, lanes)

    def convert(self, opcode: str, value: Value, element: str) -> Value:
        if value.element == element:
            return value
        return self.emit(
            f"{opcode} {value} to {type_of(element, value.lanes)}", element, value.lanes
        )

    def call(self, function: str, args: Sequence[Value], element: str, lanes: int = 1) -> Value:
        result = type_of(element, lanes)
        self.declarations[f"declare {result} @{function}({', '.join(a.type for a in args)})"] = None
        instruction = f"call {result} @{function}({', '.join(map(str, args))})"
        if element != "void":
            return self.emit(instruction, element, lanes)
        self.do(instruction)
        return Value("", element)

    def call_pure(self, function: str, args: Sequence[Value], element: str) -> Value:
        """Call a function without side effects, which LLVM may then move out of a loop."""
        self.declarations[f"declare {element} @{function}({', '.join(a.type for a in args)})"] = (
            None
        )
        call = f"call {element} @{function}({', '.join(map(str, args))})"
        return self.emit(f"{call} memory(none) nounwind willreturn", element)

    def rarely(self, condition: Value) -> Value:
        """The same condition, with a hint that it is almost never true."""
        return self.call("llvm.expect.i1", [condition, constant(0, "i1")], "i1")

    def intrinsic(self, name: str, *values: Value | float) -> Value:
        args = self.alike(*values)
        return self.call(f"llvm.{name}.{args[0].suffix}", args, args[0].element, args[0].lanes)

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        return self.emit(f"shufflevector {a}, {b}, {vector(picks, 'i32')}", a.element, len(picks))

    def split(self, value: Value, lanes: int) -> list[Value]:
        if lanes == 1:
            picks = range(value.lanes)
            return [self.emit(f"extractelement {value}, i32 {n}", value.element) for n in picks]
        starts = range(0, value.lanes, lanes)
        return [self.shuffle(value, value, range(start, start + lanes)) for start in starts]

    def join(self, parts: Sequence[Value]) -> Value:
        """Concatenate vectors, whose number is a power of two."""
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.shuffle(a, b, range(2 * a.lanes)) for a, b in pairs]
        return parts[0]

    def bits(self, mask: Value) -> Value:
        return self.emit(f"bitcast {mask} to i{mask.lanes}", f"i{mask.lanes}")

    def any(self, mask: Value) -> Value:
        return mask if mask.lanes == 1 else self.op("icmp ne", self.bits(mask), 0)

    def lowest_bit(self, bits: Value) -> Value:
        found = self.call(f"llvm.cttz.{bits.suffix}", [bits, constant(1, "i1")], bits.element)
        return self.convert("zext" if int(bits.element[1:]) < 64 else "trunc", found, "i64")

    def variable(self, element: str, lanes: int = 1, stem: str = "") -> Value:
        """Room for one value, which starts as zero."""
        return self._allocate(type_of(element, lanes), stem)

    def array(self, element: str, size: int) -> Value:
        """The address of `size` zeros on the stack. LLVM keeps them in registers where it can."""
        return self._allocate(f"[{size} x {element}]", "array")

    def _allocate(self, kind: str, stem: str) -> Value:
        name = f'%"{self.name(stem)}"'
        self._variables += [
            f"  {name} = alloca {kind}, align 64",
            f"  store {kind} zeroinitializer, ptr {name}",
        ]
        return Value(name, "ptr")

    def at(self, base: Value, index: Value | int, element: str = "i8") -> Value:
        index = index if isinstance(index, Value) else constant(index)
        return self.emit(f"getelementptr {element}, {base}, {index}", "ptr", index.lanes)

    def load(self, address: Value, element: str, lanes: int = 1) -> Value:
        return self.emit(f"load {type_of(element, lanes)}, {address}, align 1", element, lanes)

    def store(self, value: Value, address: Value) -> None:
        self.do(f"store {value}, {address}, align 1")

    def spill(self, value: Value) -> Callable[[Value], Value]:
        """Put a vector in memory, and give a way to read one lane of it."""
        if value.lanes == 1:
            return lambda lane: value
        stored = self.convert("zext", value, "i8") if value.element == "i1" else value
        room = self.variable(stored.element, stored.lanes)
        self.store(stored, room)
        return lambda lane: self.convert(
            "trunc", self.load(self.at(room, lane, stored.element), stored.element), value.element
        )

    def begin(self, label: str) -> None:
        """Start a block, which the code before it falls into."""
        self._lines += [f"  br label %{label}", f"{label}:"]

    def leave(self, instruction: str) -> None:
        self._lines += [f"  {instruction}", f"{self.name('after')}:"]

    def jump(self, label: str) -> None:
        self.leave(f"br label %{label}")

    def jump_unless(self, condition: Value, label: str) -> None:
        onward = self.name("then")
        self._lines += [f"  br {condition}, label %{onward}, label %{label}", f"{onward}:"]

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        end = self.name("end")
        self.jump_unless(condition, end)
        yield
        self.begin(end)

    @contextmanager
    def count(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        room, head, end = self.variable("i64"), self.name("count"), self.name("counted")
        self.store(start if isinstance(start, Value) else constant(start), room)
        self.begin(head)
        counter = self.load(room, "i64")
        self.jump_unless(self.op("icmp slt", counter, stop), end)
        yield counter
        self.store(self.op("add nsw", counter, step), room)
        self.jump(head)
        self.begin(end)

    @contextmanager
    def each_lane(self, lanes: int, mask: Value | None) -> Iterator[Value]:
        if mask is None:
            with self.count(0, lanes) as lane:
                yield lane
            return
        room, head, end = self.variable(f"i{lanes}"), self.name("lane"), self.name("lanes")
        self.store(self.bits(mask), room)
        self.begin(head)
        left = self.load(room, f"i{lanes}")
        self.jump_unless(self.op("icmp ne", left, 0), end)
        self.store(self.op("and", left, self.op("sub", left, 1)), room)
        yield self.lowest_bit(left)
        self.jump(head)
        self.begin(end)
