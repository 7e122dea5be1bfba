"""A driver's whole way from Python to what the back ends compile."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from phasefit.graph.operators import calls, edge_functions, flattening, fusion, nodes
from phasefit.graph.operators.driver import IN_RANGE
from phasefit.graph.operators.lowering import GRAPH, GraphLowering
from phasefit.graph.operators.nodes import EdgeMap, Operator, Routine, Storage, VertexMap, rewrite
from phasefit.graph.operators.races import Races
from phasefit.graph.operators.vertices import VertexValues
from phasefit.translate import ir
from phasefit.translate.ir import Block
from phasefit.translate.source import Capture, Member, parse
from phasefit.translate.statements import Kind, lower_with_types
from phasefit.translate.values import Static

VERTEX, CONSTANT = "vertex", "constant"
_ROWS = {f"{side}_{part}" for side in ("out", "in") for part in ("neighbors", "weights")}


class Argument(NamedTuple):
    """As much of an argument as the translation depends on."""

    role: str  # VERTEX, CONSTANT, "number", or "array".
    detail: Any = None  # The constant, the number's dtype, or the array's Storage.


class Options(NamedTuple):
    checked: bool = True
    undirected: bool = False
    trusted: bool = False  # Its edge functions are free of races by a contract of their own.


@dataclass(frozen=True, eq=False)
class Translation:
    """A program for one set of argument types. Every array has one dimension by now."""

    name: str
    driver: Block
    operators: tuple[Operator, ...]
    types: Mapping[str, np.dtype | ir.Array]
    combiners: Mapping[str, nodes.Combiner]
    parameters: Mapping[str, str]  # The variable or array for each parameter that is no constant.
    captured_arrays: Mapping[str, np.ndarray]
    captures: tuple[Capture | Member, ...]
    results: tuple[str, ...]
    returns_tuple: bool
    set_buffers: int
    level_stacks: int
    renumbers: bool  # Whether it may run on a renumbered layout.
    undirected: bool

    def is_current(self) -> bool:
        """Whether the globals that were compiled in still have their values."""
        return all(capture.is_current() for capture in self.captures)

    def statements(self) -> Iterator[ir.Stmt]:
        """Those of the driver and of every operator's functions."""
        yield from ir.walk(self.driver)
        for operator in self.operators:
            for routine in operator.routines():
                yield from routine.statements()

    @cached_property
    def arrays(self) -> dict[str, Storage]:
        """Those that a run allocates or is given."""
        return {
            name: kind
            for name, kind in self.types.items()
            if isinstance(kind, Storage) and kind.scope != "supplied"
        }

    @cached_property
    def slots(self) -> dict[str, int]:
        """Where each variable and each array's address lies in the driver's frame of int64."""
        names = [each.name for each in nodes.RESERVED] + [*self.parameters.values(), *self.arrays]
        names += [
            flattening.extent_name(name, axis)
            for name, kind in self.arrays.items()
            for axis in range(len(kind.shape) if kind.scope in ("table", "vertices") else 0)
        ]
        names += [node.name for node in ir.walk(self.driver) if isinstance(node, ir.Assign)]
        names += [total.name for mapping in self.vertex_maps for total in mapping.totals]
        # A variable that is set only on a path that is never taken may still be read.
        local = {each.name for each in nodes.PARAMETERS} | {*nodes.SUPPLIED}
        local.update(filter(None, map(ir.target, self.statements())))
        names += sorted(self.reads - local)
        return {name: slot for slot, name in enumerate(dict.fromkeys(names))}

    @cached_property
    def vertex_maps(self) -> list[VertexMap]:
        found = [getattr(operator, "then", None) or operator for operator in self.operators]
        return [operator for operator in found if isinstance(operator, VertexMap)]

    @cached_property
    def edge_maps(self) -> list[EdgeMap]:
        return [operator for operator in self.operators if isinstance(operator, EdgeMap)]

    @cached_property
    def reads(self) -> set[str]:
        return set().union(*map(ir.reads, self.statements()))

    @cached_property
    def swapped(self) -> set[str]:
        swaps = [node for node in ir.walk(self.driver) if isinstance(node, nodes.Swap)]
        return {name for swap in swaps for name in (swap.first, swap.second)}

    @cached_property
    def written(self) -> set[str]:
        return self.swapped | (self.arrays.keys() & map(ir.target, self.statements()))

    @cached_property
    def checks(self) -> list[ir.Check]:
        """A run that fails reports its check's position here, plus one."""
        return [node for node in self.statements() if isinstance(node, ir.Check)]

    @cached_property
    def reads_weights(self) -> bool:
        return bool(self.reads & {nodes.WEIGHT.name, "out_weights", "in_weights"})

    @cached_property
    def reads_incoming(self) -> bool:
        """Whether its own code does, whatever the schedule."""
        return any(name.startswith("in_") for name in self.reads & nodes.SUPPLIED.keys())

    @cached_property
    def needs_incoming(self) -> bool:
        """Whether it would be unable or slow without them, as a sum over all edges is."""

        def needs(mapping: EdgeMap) -> bool:
            pulls = bool(mapping.sends) and (mapping.dense or mapping.to is not None)
            return pulls != mapping.reverse

        return self.undirected or self.reads_incoming or any(map(needs, self.edge_maps))

    @cached_property
    def looped_over(self) -> set[str]:
        """The lists of vertices from each of which the driver goes on to walk edges."""
        lists = {name for name, kind in self.arrays.items() if kind.scope == "vertices"}
        found: set[str] = set()
        for loop in (node for node in ir.walk(self.driver) if isinstance(node, ir.While)):
            inside = list(ir.walk(loop.body))
            if any(isinstance(n, nodes.Call) and self.operators[n.number].iterates for n in inside):
                found |= lists & set().union(*map(ir.reads, inside))
        return found

    def check_number(self, check: ir.Check) -> int:
        return 1 + next(n for n, each in enumerate(self.checks) if each is check)

    def dtype(self, name: str) -> np.dtype:
        kind = self.types.get(name, ir.INT)
        return kind.dtype if isinstance(kind, ir.Array) else kind


def translate(
    name: str, driver: FunctionType, arguments: Mapping[str, Argument], options: Options
) -> Translation:
    """`arguments` are those after the graph."""
    source = parse(driver)
    kinds = {driver.__code__.co_varnames[0]: GRAPH} | {k: _kind(a) for k, a in arguments.items()}
    lowered = lower_with_types(GraphLowering, source, kinds, checked=False)
    if lowered.results is None or not isinstance(_last(lowered.block), ir.Return | ir.While):
        raise source.at(source.tree).refuse(
            f"`{driver.__name__}` does not end in a return", "Return the arrays that it computes."
        )
    types, parameters = lowered.types, lowered.parameters
    is_vertex = {slot: arguments[given].role == VERTEX for given, slot in parameters.items()}

    body = calls.with_direct_outputs(tuple(lowered.block))
    body = _with_needed_checks(body, lowered, is_vertex, options.checked)
    races = Races(types, lowered.user_names, lowered.combiners, options.trusted)
    body = rewrite(body, lambda node: (_race_free(node, races),))
    blind = VertexValues(body, types, is_vertex).only_as_indices(body, lowered.results)
    body = calls.with_fixed_points(body, options.trusted)
    if not options.trusted:
        body = calls.with_snapshots(body, types)
    body = calls.with_tolerance(body, lowered.counted)
    body = rewrite(body, lambda node: (_prepared(node, lowered),))
    body = fusion.with_fusion(body, {*lowered.results, *parameters.values()})

    sets = flattening.set_variables(body)
    flat = flattening.Flattening(types, sets)
    return Translation(
        name=name,
        driver=flat.driver(body),
        operators=tuple(flat.operators),
        types=types,
        combiners=lowered.combiners,
        parameters=parameters,
        captured_arrays=lowered.captured_arrays,
        captures=tuple(lowered.captures.values()),
        results=lowered.results,
        returns_tuple=lowered.returns_tuple,
        set_buffers=len(sets) + 1 if sets else 0,
        level_stacks=lowered.level_stacks,
        renumbers=blind and not options.undirected and not any(map(_is_edge_array, types.values())),
        undirected=options.undirected,
    )


def _kind(argument: Argument) -> Kind:
    if argument.role == CONSTANT:
        return Static(argument.detail)
    if isinstance(argument.detail, Storage):
        return argument.detail
    return ir.Expr(argument.detail or ir.INT, weak=True)


def _last(block: list[ir.Stmt] | Block) -> ir.Stmt | None:
    """The statement at which a block ends: for a branch, that of an arm which does not return."""
    if block and isinstance(block[-1], ir.If):
        ends = [_last(arm) for arm in ir.blocks(block[-1])]
        return ends[isinstance(ends[0], ir.Return | ir.Check)]
    return block[-1] if block else None


def _with_needed_checks(
    driver: Block, lowered: GraphLowering, is_vertex: Mapping[str, bool], checked: bool
) -> Block:
    vertices = VertexValues(driver, lowered.types, is_vertex)
    assigned = {ir.target(node) for node in ir.walk(driver)}

    def sift(node: ir.Stmt) -> Block:
        match node:
            case ir.Check(where, ir.Apply(_, op, (index, extent))) if op == IN_RANGE:
                name = getattr(index, "name", "")
                is_number = not is_vertex.get(name, True) and name not in assigned
                if is_number and extent == nodes.NUM_VERTICES:
                    raise where.refuse(
                        f"the parameter `{lowered.user_names[name]}` is used as a vertex",
                        "Annotate it as graph.Vertex, so that the caller's id is looked up.",
                    )
                return (node,) if checked and not vertices.cannot_fail(node) else ()
            case Operator():
                return (node.rewritten(lambda r: Routine(rewrite(r.body, sift), r.results)),)
        return (node,)

    return rewrite(driver, sift)


def _race_free(node: ir.Stmt, races: Races) -> ir.Stmt:
    if isinstance(node, EdgeMap):
        return races.edge_map(node)
    return races.vertex_map(node) if isinstance(node, VertexMap) else node


def _prepared(node: ir.Stmt, lowered: GraphLowering) -> ir.Stmt:
    for routine in node.routines() if isinstance(node, Operator) else ():
        for inner in routine.statements():
            if not isinstance(inner, ir.Allocate):
                continue
            if isinstance(lowered.types[inner.array], Storage):
                if isinstance(node, EdgeMap):
                    raise inner.where.refuse(
                        "an edge has no table", "Make it in a function of one vertex."
                    )
            elif None in lowered.types[inner.array].shape:
                raise inner.where.refuse(
                    "this array's size varies", "Give it a constant size, or use g.row."
                )
    if isinstance(node, EdgeMap):
        return edge_functions.with_fast_forms(node, lowered.types)
    if isinstance(node, VertexMap) and not node.counted:
        loops = any(isinstance(n, ir.For | ir.While) for n in node.function.statements())
        rows = _ROWS | {name for name in lowered.types if _is_edge_array(lowered.types[name])}
        return replace(node, heavy=loops and bool(node.function.reads() & rows))
    return node


def _is_edge_array(kind: object) -> bool:
    return isinstance(kind, Storage) and kind.scope == "edge"
