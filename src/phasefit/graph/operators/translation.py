"""Runs the compiler's passes on a driver, and returns the `Translation` that back ends compile."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from phasefit.graph.operators import driver_passes, flattening, fusion, nodes, predication
from phasefit.graph.operators.driver_lowering import IN_RANGE
from phasefit.graph.operators.lowering import GRAPH, GraphLowering
from phasefit.graph.operators.nodes import EdgeMap, Operator, Routine, Storage, VertexMap, rewrite
from phasefit.graph.operators.races import RaceChecker
from phasefit.graph.operators.vertex_analysis import VertexAnalysis
from phasefit.translate import ir
from phasefit.translate.ir import Block
from phasefit.translate.source import Capture, Member, parse
from phasefit.translate.statements import Kind, lower_with_types
from phasefit.translate.values import Static

VERTEX, CONSTANT = "vertex", "constant"
_ROWS = {f"{side}_{part}" for side in ("out", "in") for part in ("neighbors", "weights")}


class Argument(NamedTuple):
    """The part of a program's argument that its translation depends on."""

    role: str  # VERTEX, CONSTANT, "number", or "array".
    detail: Any = None  # The constant, the number's dtype, or the array's Storage.


class Options(NamedTuple):
    checked: bool = True  # Indices are checked at run time.
    undirected: bool = False  # The program sees each edge in both directions.
    trusted: bool = False  # The author promises that edge functions have no races, as templates do.


@dataclass(frozen=True, eq=False)
class Translation:
    """A program's flattened IR for one set of argument types, and what back ends ask about it."""

    name: str
    driver: Block
    operators: tuple[Operator, ...]
    types: Mapping[str, np.dtype | ir.Array]
    combiners: Mapping[str, nodes.Combiner]
    parameters: Mapping[str, str]  # Each parameter's name in the IR. Constants have none.
    captured_arrays: Mapping[str, np.ndarray]  # The global arrays that it reads.
    captures: tuple[Capture | Member, ...]  # The globals that were compiled in.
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
        """Yield the statements of the driver and of every operator's functions."""
        yield from ir.walk(self.driver)
        for operator in self.operators:
            for routine in operator.routines():
                yield from routine.statements()

    @cached_property
    def arrays(self) -> dict[str, Storage]:
        """The arrays that a run allocates or is given, by name."""
        return {
            name: kind
            for name, kind in self.types.items()
            if isinstance(kind, Storage) and kind.scope != "supplied"
        }

    @cached_property
    def slots(self) -> dict[str, int]:
        """The position of each variable and each array's address in the driver's frame of int64."""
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
        """The arrays that the driver exchanges with another."""
        swaps = [node for node in ir.walk(self.driver) if isinstance(node, nodes.Swap)]
        return {name for swap in swaps for name in (swap.first, swap.second)}

    @cached_property
    def written(self) -> set[str]:
        return self.swapped | (self.arrays.keys() & map(ir.target, self.statements()))

    @cached_property
    def checks(self) -> list[ir.Check]:
        """The run-time checks. A run that fails reports one by its `check_number`."""
        return [node for node in self.statements() if isinstance(node, ir.Check)]

    @cached_property
    def reads_weights(self) -> bool:
        return bool(self.reads & {nodes.WEIGHT.name, "out_weights", "in_weights"})

    @cached_property
    def reads_incoming(self) -> bool:
        """Whether the program itself reads incoming edges, whatever the schedule."""
        return any(name.startswith("in_") for name in self.reads & nodes.SUPPLIED.keys())

    @cached_property
    def needs_incoming(self) -> bool:
        """Whether it cannot run without the incoming edges, or would be slow, as a dense sum is."""

        def needs(mapping: EdgeMap) -> bool:
            pulls = bool(mapping.sends) and (mapping.dense or mapping.to is not None)
            return pulls != mapping.reverse

        return self.undirected or self.reads_incoming or any(map(needs, self.edge_maps))

    @cached_property
    def source_lists(self) -> set[str]:
        """The lists of vertices that are read in a loop that walks edges, as `sources` often is."""
        lists = {name for name, kind in self.arrays.items() if kind.scope == "vertices"}
        found: set[str] = set()
        for loop in (node for node in ir.walk(self.driver) if isinstance(node, ir.While)):
            inside = list(ir.walk(loop.body))
            if any(isinstance(n, nodes.Call) and self.operators[n.number].iterates for n in inside):
                found |= lists & set().union(*map(ir.reads, inside))
        return found

    def check_number(self, check: ir.Check) -> int:
        """Return a check's position in `checks`, counted from 1."""
        return 1 + next(n for n, each in enumerate(self.checks) if each is check)

    def dtype(self, name: str) -> np.dtype:
        kind = self.types.get(name, ir.INT)
        return kind.dtype if isinstance(kind, ir.Array) else kind


def translate(
    name: str, driver: FunctionType, arguments: Mapping[str, Argument], options: Options
) -> Translation:
    """Translate a driver for these `arguments`, which are those after `g`.

    Raises TranslationError, with the line, for what is unsupported or could race.
    """
    source = parse(driver)
    kinds = {driver.__code__.co_varnames[0]: GRAPH} | {k: _kind(a) for k, a in arguments.items()}
    lowered = lower_with_types(GraphLowering, source, kinds, checked=False)
    if lowered.results is None or not isinstance(
        _final_statement(lowered.block), ir.Return | ir.While
    ):
        raise source.at(source.tree).refuse(
            f"`{driver.__name__}` does not end in a return", "Return the arrays that it computes."
        )
    types, parameters = lowered.types, lowered.parameters
    is_vertex = {slot: arguments[given].role == VERTEX for given, slot in parameters.items()}

    body = driver_passes.coalesce_outputs(tuple(lowered.block))
    body = _prune_bounds_checks(body, lowered, is_vertex, options.checked)
    races = RaceChecker(types, lowered.user_names, lowered.combiners, options.trusted)
    body = rewrite(body, lambda node: (_race_free(node, races),))
    is_invariant = VertexAnalysis(body, types, is_vertex).allows_renumbering(body, lowered.results)
    body = driver_passes.mark_fixed_points(body, options.trusted)
    if not options.trusted:
        body = driver_passes.double_buffer_senders(body, types)
    body = driver_passes.mark_duplicates_allowed(body, lowered.counted)
    for operator in nodes.operators_in(body):
        _check_local_arrays(operator, lowered)
    body = rewrite(body, lambda node: (_annotated(node, lowered),))
    body = fusion.fuse_operators(body, {*lowered.results, *parameters.values()})

    has_edge_arrays = any(map(_is_edge_array, types.values()))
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
        renumbers=is_invariant and not options.undirected and not has_edge_arrays,
        undirected=options.undirected,
    )


def _kind(argument: Argument) -> Kind:
    """Return what the front end is told of an argument."""
    if argument.role == CONSTANT:
        return Static(argument.detail)
    if isinstance(argument.detail, Storage):
        return argument.detail
    return ir.Expr(argument.detail or ir.INT, weak=True)


def _final_statement(block: list[ir.Stmt] | Block) -> ir.Stmt | None:
    """Return a block's last statement. For an `if`, it is that of an arm which falls through."""
    if block and isinstance(block[-1], ir.If):
        ends = [_final_statement(arm) for arm in ir.blocks(block[-1])]
        return ends[isinstance(ends[0], ir.Return | ir.Check)]
    return block[-1] if block else None


def _prune_bounds_checks(
    driver: Block, lowered: GraphLowering, is_vertex: Mapping[str, bool], checked: bool
) -> Block:
    """Remove the bounds checks that cannot fail, or all of them unless `checked`.

    It also refuses a plain number parameter that is used as a vertex.
    """
    vertices = VertexAnalysis(driver, lowered.types, is_vertex)
    assigned = {ir.target(node) for node in ir.walk(driver)}

    def prune(node: ir.Stmt) -> Block:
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
                return (node.rewritten(lambda r: Routine(rewrite(r.body, prune), r.results)),)
        return (node,)

    return rewrite(driver, prune)


def _race_free(node: ir.Stmt, races: RaceChecker) -> ir.Stmt:
    if isinstance(node, EdgeMap):
        return races.edge_map(node)
    return races.vertex_map(node) if isinstance(node, VertexMap) else node


def _check_local_arrays(node: Operator, lowered: GraphLowering) -> None:
    """Refuse `g.table()` in an edge function, and a local array whose size is not constant."""
    for routine in node.routines():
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


def _annotated(node: ir.Stmt, lowered: GraphLowering) -> ir.Stmt:
    """Return an edge map with its guard and test, or a vertex map with `heavy` set."""
    if isinstance(node, EdgeMap):
        return predication.predicate_edge_function(node, lowered.types)
    if isinstance(node, VertexMap) and not node.counted:
        loops = any(isinstance(n, ir.For | ir.While) for n in node.function.statements())
        rows = _ROWS | {name for name in lowered.types if _is_edge_array(lowered.types[name])}
        return replace(node, heavy=loops and bool(node.function.reads() & rows))
    return node


def _is_edge_array(kind: object) -> bool:
    return isinstance(kind, Storage) and kind.scope == "edge"
