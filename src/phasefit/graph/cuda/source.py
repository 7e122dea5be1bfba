"""A kernel's source: the translated program, then the files in kernel/ for its kind."""

import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from phasefit.device.nvrtc import read_source
from phasefit.graph.programs import Program, Relaxation, Rounds, RoundTrip, Search
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.patterns import CANDIDATES, PER_ITERATION
from phasefit.translate import CudaRenderer, Function, c_type, ir, translate

# The kernel's files get these too.
CONTROL_BYTES = 1024
MOST_SHARED_NODES = 512
PIECE_EDGES = 256
SHARED_BYTES_PER_THREAD = 36

_FOLDER = Path(__file__).with_name("kernel")
_KINDS = {Search: "search", Relaxation: "relaxation", RoundTrip: "round_trip", Rounds: "rounds"}
_NATIVE_ATOMICS = {"add": "ADD", "min": "MIN", "minimum": "MIN", "max": "MAX", "maximum": "MAX"}


@functools.cache
def of_program(program: Program, weight: np.dtype | None) -> str:
    """`weight` is the type of the weights that `emit` is given, or None for weights of 1."""
    functions = _translated(program)
    definitions = [CudaRenderer(function).definition(name) for name, function in functions.items()]
    if isinstance(program, Rounds | RoundTrip):
        identity = ir.Const(program.dtype, program.dtype.type(program.identity).item())
        literal = CudaRenderer(functions["combine"]).const(identity)
        definitions.append(f"__device__ inline Value identity() {{ return {literal}; }}")
    if "priority" not in functions:
        definitions.append("__device__ inline double priority(Value) { return 0; }")
    kind = next(name for base, name in _KINDS.items() if isinstance(program, base))
    combiner = _combiner(functions["combine"])
    return _assemble(kind, program.dtype, weight, definitions, combiner, "priority" in functions)


@functools.cache
def of_linking() -> str:
    least = "__device__ inline Value combine(Value a, Value b) { return min(a, b); }"
    return _assemble("linking", np.dtype(np.int32), None, [least], "MIN", prioritised=False)


@functools.cache
def of_likely_parents() -> str:
    return read_source(_FOLDER / "likely_parents.cu")


@functools.cache
def reads_weights(program: Program) -> bool:
    if not isinstance(program, Search | Relaxation):
        return False
    emit = _translated(program)["emit"]
    return any(emit.parameters[1] in ir.reads(statement) for statement in ir.walk(emit.body))


@functools.cache
def _translated(program: Program) -> dict[str, Function]:
    return {
        name: translate(getattr(program, name), arguments, result)
        for name, (arguments, result) in program.signatures().items()
    }


def _combiner(combine: Function) -> str:
    """The card's own atomic that does what `combine` does. Any other takes a compare-and-swap."""
    match combine.body:
        case (ir.Assign(name=name, value=value), ir.Return(values=(ir.Var(name=returned),))):
            result = value if name == returned else None
        case (ir.Return(values=(value,)),):
            result = value
        case _:
            result = None
    match result:
        case ir.Apply(op=op, args=(ir.Var(name=first), ir.Var(name=second))) if first != second:
            return _NATIVE_ATOMICS.get(op, "OTHER")
    return "OTHER"


def _assemble(
    kind: str,
    value: np.dtype,
    weight: np.dtype | None,
    definitions: list[str],
    combiner: str,
    prioritised: bool,
) -> str:
    constants = {
        "FEATURES": len(FEATURES),
        "PATTERNS": len(PER_ITERATION),
        "CONTROL_BYTES": CONTROL_BYTES,
        "MOST_SHARED_NODES": MOST_SHARED_NODES,
        "PIECE_EDGES": PIECE_EDGES,
        "SHARED_BYTES_PER_THREAD": SHARED_BYTES_PER_THREAD,
    }
    lines = [
        f"using Value = {c_type(value)};",
        f"using Weight = {'float' if weight is None else c_type(weight)};",
        f"constexpr bool WEIGHTED = {int(weight is not None)}, PRIORITISED = {int(prioritised)};",
        *(f"constexpr int {name} = {number};" for name, number in constants.items()),
        _enum("Feature", FEATURES),
        _enum("Pattern", PER_ITERATION),
        *(_enum(pattern.title(), names) for pattern, names in CANDIDATES["cuda"].items()),
        _enum("Combiner", ("add", "min", "max", "other")),
        f"constexpr Combiner COMBINER = Combiner::{combiner};",
        CudaRenderer.header,
        "namespace program {",
        *definitions,
        "}",
        read_source(_FOLDER / "kinds" / f"{kind}.cu"),
    ]
    return "\n".join(lines)


def _enum(name: str, members: Iterable[str]) -> str:
    return f"enum class {name} {{ {', '.join(member.upper() for member in members)} }};"
