"""Assembles a program's CUDA source from generated code and the files in kernel/.

The order is: the program's constants and types, operators.cuh, the program's functions and driver,
and engine.cuh.
"""

import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from phasefit.device.nvrtc import read_source
from phasefit.graph.backend import LEVELS_OVERFLOW
from phasefit.graph.cuda import functions
from phasefit.graph.cuda.rendering import DriverRenderer
from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import EdgeMap, Operator, VertexMap
from phasefit.graph.operators.translation import Translation
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.patterns import CANDIDATES, PER_ITERATION
from phasefit.graph.schedule.traits import PROFILES, profile
from phasefit.translate import CudaRenderer, c_type, ir
from phasefit.translate.cuda_source import indent

# These are also declared as constants in the CUDA source.
MOST_SHARED_NODES = 512
PIECE_EDGES = 256
SHARED_BYTES_PER_THREAD = 48
LAST_STAMP = 2**31 - 1

_FOLDER = Path(__file__).with_name("kernel")
# The attributes that fill the flags of Operator in state.cuh, in order.
_FLAGS = "iterates everyone counted output reverse to dense narrows sends tolerant priority settles"


def control_bytes(program: Translation) -> int:
    """Return an upper bound on the size of Control in state.cuh."""
    words = len(program.slots) + len(program.operators) + program.level_stacks
    return 1536 + 8 * (words + 6 * program.set_buffers)


def restored(program: Translation) -> list[str]:
    """Return the result arrays that must be put back in order if the layout renumbers vertices."""
    names = dict.fromkeys(program.results) if program.renumbers else {}
    return [
        name for name in names if name in program.arrays and program.arrays[name].scope == "vertex"
    ]


@functools.lru_cache(maxsize=64)
def of_program(program: Translation, weight: np.dtype | None) -> str:
    """Return the kernel's source. `weight` is the type of the graph's weights, or None for 1s."""
    included: set[Path] = set()
    return "\n".join([
        *_declarations(program, weight),
        CudaRenderer.header,
        read_source(_FOLDER / "operators.cuh", included),
        '#line 1 "program"',
        *_definitions(program),
        read_source(_FOLDER / "engine.cuh", included),
    ])  # fmt: skip


@functools.cache
def of_likely_parents() -> str:
    return read_source(_FOLDER / "likely_parents.cu")


def _declarations(program: Translation, weight: np.dtype | None) -> list[str]:
    name = DriverRenderer(program).plain_name
    constants = {
        "FEATURES": len(FEATURES),
        "PATTERNS": len(PER_ITERATION),
        "CONTROL_BYTES": control_bytes(program),
        "MOST_SHARED_NODES": MOST_SHARED_NODES,
        "PIECE_EDGES": PIECE_EDGES,
        "SHARED_BYTES_PER_THREAD": SHARED_BYTES_PER_THREAD,
        "LAST_STAMP": LAST_STAMP,
        "LEVELS_OVERFLOW": LEVELS_OVERFLOW,
        "OPERATORS": max(len(program.operators), 1),
        "HAS_EDGE_MAPS": int(bool(program.edge_maps)),
        "COMPACTS": int(not all(each.dense for each in program.edge_maps)),
        "SET_BUFFERS": program.set_buffers,
        "LEVEL_STACKS": program.level_stacks,
        "MOST_TOTALS": max([1, *(len(each.totals) for each in program.vertex_maps)]),
    }
    pointers = {name(array): f"{c_type(kind.dtype)}*" for array, kind in program.arrays.items()}
    pointers |= {f"{name(array)}restored": pointers[name(array)] for array in restored(program)}
    slots = [
        f"alignas(8) {pointers.get(name(slot)) or c_type(program.dtype(slot))} {name(slot)};"
        for slot in program.slots
    ]
    return [
        "#define DEVICE __device__ __forceinline__",
        f"using Weight = {'float' if weight is None else c_type(weight)};",
        f"constexpr bool WEIGHTED = {int(weight is not None)};",
        *(f"constexpr int {constant} = {number};" for constant, number in constants.items()),
        _enum("Feature", FEATURES),
        _enum("Pattern", PER_ITERATION),
        *(_enum(pattern.title(), names) for pattern, names in CANDIDATES["cuda"].items()),
        *("struct Frame {", *indent(slots), "};"),
        *("struct Arrays {", *indent(f"{kind} {each};" for each, kind in pointers.items()), "};"),
        "#define ARRAY_PARAMETERS "
        + "".join(f", {kind} {each}" for each, kind in pointers.items()),
        "#define ARRAY_ARGUMENTS " + ", ".join(pointers),
    ]


def _definitions(program: Translation) -> list[str]:
    """Return each operator's struct, and the functions that the kernel's files call."""
    lines, cases, traversals, driver = [], [], [], DriverRenderer(program)
    for op, combiner in program.combiners.items():
        lines += functions.of_combiner(program, op, combiner)
    for number, operator in enumerate(program.operators):
        if mapping := _vertex_map(operator):
            lines += functions.of_vertex_map(program, f"VertexMap{number}", mapping)
            running = f"map_vertices<VertexMap{number}>(job, partial)"
            cases.append(
                f"if (state.call == {number} && state.phase == Phase::MAP) return {running};"
            )
        if isinstance(operator, EdgeMap):
            lines += functions.of_edge_map(program, f"EdgeMap{number}", operator)
            cases.append(
                f"if (state.call == {number}) return prepare_edges<EdgeMap{number}>(job, partial);"
            )
            traversals.append(
                f"if (state.call == {number}) return traverse<EdgeMap{number}>(job, work, partial);"
            )
    traversals.append("return false;")
    traits = [
        f"if (call == {number}) return {_traits(operator)};"
        for number, operator in enumerate(program.operators)
    ]
    restoring = [
        f"restore_order(job, job.arrays.{driver.plain_name(array)}restored, {driver.name(array)}, "
        f"{program.arrays[array].width});"
        for array in restored(program)
    ]
    for head, body in {
        "void run_function(const Job& job, ThreadSums& partial)": cases,
        "bool traverse_for_call(const Job& job, Assignment work, ThreadSums& partial)": traversals,
        "Operator describe(int call)": [*traits, "return {};"],
        "int drive(const Job& job)": driver.lines(),
        "void restore_results(const Job& job)": restoring,
    }.items():
        lines += [f"DEVICE {head} {{", *indent(body), "}"]
    return lines


def _vertex_map(operator: Operator) -> VertexMap | None:
    return operator if isinstance(operator, VertexMap) else getattr(operator, "then", None)


def _traits(operator: Operator) -> str:
    """Return the C++ initialiser of an Operator."""
    kinds = {EdgeMap: "edge_map", VertexMap: "vertex_map", nodes.Single: "single"}
    kind = operator.action if isinstance(operator, nodes.OnLevels) else kinds[type(operator)]
    mapping = _vertex_map(operator)
    totals = mapping.totals if mapping else ()
    statements = mapping.function.statements() if mapping else ()
    flags = [getattr(operator, flag, None) for flag in _FLAGS.split()]
    flags += [mapping, any(isinstance(node, ir.Check) for node in statements)]
    fields = [
        f"Kind::{kind.upper()}",
        *("true" if flag else "false" for flag in flags),
        f"Reduction::{mapping.reduction.upper() if mapping and totals else 'ADD'}",
        len(totals),
        sum(1 << number for number, total in enumerate(totals) if total.dtype.kind == "f"),
        "NO_STACK" if operator.stack is None else operator.stack,
        PROFILES.index(profile(operator)),
    ]
    return f"{{{', '.join(map(str, fields))}}}"


def _enum(name: str, members: Iterable[str]) -> str:
    return f"enum class {name} {{ {', '.join(member.upper() for member in members)} }};"
