"""Estimates a row's cycles with the lanes across rows, and with them along its inner loops.

Across rows, every operator is a vector instruction, but an element that differs between rows and
is not adjacent must be gathered, and lanes idle where their rows' loops differ in length. Along a
row, memory is read in its own order, but only plain innermost loops become vector code.
"""

from dataclasses import dataclass

from phasefit.reductions.cpu.inner import is_innermost, running_totals
from phasefit.reductions.cpu.plan import Plan
from phasefit.reductions.cpu.variance import Variance
from phasefit.reductions.independence import Access
from phasefit.reductions.tiling import constant_range
from phasefit.translate import ir
from phasefit.translate.assumptions import affine
from phasefit.translate.library import FLOAT_FUNCTIONS
from phasefit.translate.llvm.operators import INLINE_FUNCTIONS, is_simple_exponent

# Cycles for one scalar, and for one whole vector.
_SIMPLE, _ROOT, _ELEMENTARY, _DIVISION = (0.3, 0.7), (4.0, 10.0), (15.0, 25.0), (7.0, 24.0)
# Cycles for each element.
_LIBRARY_CALL, _GATHER, _SCATTER, _STRIDED, _TRANSPOSITION = 40.0, 2.0, 8.0, 1.5, 0.5
_LANE_UPDATE, _WRITE_BACK, _WIDE_WRITE_BACK, _NARROW_ROW = 2.0, 1.0, 4.0, 64
# Cycles for each loop: to start it, and to add up its lanes.
_ENTRY, _FOLD = 2.0, 6.0
# The share of lanes at work where rows leave a loop at different times. A search with `break` is
# mostly over at once, and now and then long.
_BUSY_LANES, _BUSY_IN_SEARCH = 0.4, 0.15
_STALLS = 3  # Each trip of a scalar `while` waits for the last, or for a mispredicted branch.
_RARELY = 1 / 32  # How often a branch with a loop inside is taken, inside another loop.
_TRIPS, _TRIPS_BY_DATA = 256, 16  # Guesses, where the bounds are no constants.
_ADVANTAGE = 1.2  # The estimate for inner loops must be this much better.


def inner_is_quicker(across: Plan, inner: Plan) -> bool:
    along = _Along(inner).block(inner.scalar.body)
    staging = _TRANSPOSITION * sum(region.size for region in across.stages.values())
    for size in (across.stages[name].size for name in across.written_back):
        staging += size * (_WRITE_BACK if size <= _NARROW_ROW else _WIDE_WRITE_BACK)
    rows = _Across(across, Variance(across.scalar.body, across.loop.counter))
    return _ADVANTAGE * along < staging + rows.block(across.scalar.body)


@dataclass
class _Along:
    plan: Plan

    def block(self, block: ir.Block, counter: str = "", width: int = 1) -> float:
        return sum(self._statement(node, counter, width) for node in block)

    def _statement(self, node: ir.Stmt, counter: str, width: int) -> float:
        own = sum(self._part(part, counter, width) for part in _parts(node))
        if isinstance(node, ir.If):
            costs = [self.block(each, counter, width) for each in ir.blocks(node)]
            # The second of two versions of a loop is for indices out of range.
            is_guard = bool(node.orelse) and isinstance(node.orelse[0], ir.For)
            return own + (costs[0] if is_guard else _branches(node, costs, bool(counter)))
        if isinstance(node, ir.While):
            return _STALLS * _TRIPS_BY_DATA * self.block(node.body, counter)
        if not isinstance(node, ir.For):
            return own
        trips = _trips(node, self.plan)
        if _converges(node):
            return _STALLS * trips * self.block(node.body, node.counter)
        lanes = min(self._lanes(node), 1 << (int(trips).bit_length() - 1)) if trips >= 8 else 1
        fold = _FOLD * (lanes > 1 and bool(running_totals(node)))
        return (
            own + _ENTRY * (trips > 4) + fold + trips * self.block(node.body, node.counter, lanes)
        )

    def _lanes(self, loop: ir.For) -> int:
        """How many iterations LLVM can run at once."""
        steps = list(ir.walk(loop.body))
        parts = [part for node in steps for part in _parts(node)]
        if (
            _has_recurrence(loop)
            or not is_innermost(loop)
            or self.plan.pace.ticks_inside(loop)
            or any(isinstance(node, ir.Check | ir.Break) for node in steps)
            or any(_scalar_only(part) for part in parts)
        ):
            return 1
        sizes = [part.dtype.itemsize for part in parts if isinstance(part, ir.Load)]
        return self.plan.target.vector_bytes // max(sizes, default=8)

    def _part(self, part: ir.Expr | ir.Stmt, counter: str, width: int) -> float:
        if isinstance(part, Access) and counter and not self._in_order(part, counter):
            return _STRIDED
        scalar, vector = _cycles(part)
        if isinstance(part, ir.Expr):
            width = min(width, self.plan.target.vector_bytes // part.dtype.itemsize)
        return scalar if width == 1 else vector / width

    def _in_order(self, access: Access, counter: str) -> bool:
        """Whether a loop's successive elements are the same, or close together."""
        moving = [axis for axis, index in enumerate(access.indices) if counter in ir.reads(index)]
        layout = self.plan.layouts.get(access.array, "C")
        near = 0 < (self.plan.size(access.array, moving[0] + 1) or 0) <= 4 if moving else True
        return not moving or (layout == "C" and near) or (layout, moving) == ("F", [0])


@dataclass
class _Across:
    plan: Plan
    variance: Variance

    def block(self, block: ir.Block, in_loop: bool = False) -> float:
        return sum(self._statement(node, in_loop) for node in block)

    def _statement(self, node: ir.Stmt, in_loop: bool) -> float:
        if isinstance(node, ir.For) and self._goes_lane_by_lane(node):
            return _Along(self.plan).block((node,))
        own = sum(map(self._part, _parts(node)))
        if isinstance(node, ir.If):
            return own + _branches(node, [self.block(b, in_loop) for b in ir.blocks(node)], in_loop)
        if not isinstance(node, ir.For | ir.While):
            return own
        trips = _trips(node, self.plan) if isinstance(node, ir.For) else _TRIPS_BY_DATA
        by_data = isinstance(node, ir.While) or _depends_on_data(node, self.plan)
        busy = _BUSY_LANES if by_data else 1
        if isinstance(node, ir.For) and _has_break(node):
            busy = _BUSY_LANES if _converges(node) else _BUSY_IN_SEARCH
        return own + trips * self.block(node.body, True) / (
            busy if self.variance.diverges(node) else 1
        )

    def _goes_lane_by_lane(self, loop: ir.For) -> bool:
        writes = [n for n in ir.walk(loop.body) if isinstance(n, ir.Store | ir.Accumulate)]
        return bool(writes) and all(
            isinstance(node, ir.Accumulate)
            and self.variance.varies(*node.indices)
            and not self.plan.is_masked(node)
            for node in writes
        )

    def _part(self, part: ir.Expr | ir.Stmt) -> float:
        plan, (scalar, vector) = self.plan, _cycles(part)
        if isinstance(part, ir.Accumulate) and self.variance.varies(*part.indices):
            return _LANE_UPDATE
        if isinstance(part, ir.Accumulate) and part.array not in plan.partials:
            vector += _FOLD * plan.register_lanes(part.value.dtype) / plan.lanes
        elif isinstance(part, ir.Load | ir.Store) and not self._is_vector(part):
            return _GATHER if isinstance(part, ir.Load) else _SCATTER
        if isinstance(part, ir.Expr) and not self.variance.varies(part):
            return scalar / plan.lanes
        dtype = (
            part.dtype if isinstance(part, ir.Expr) else getattr(part, "value", ir.integer(0)).dtype
        )
        return (
            scalar
            if _scalar_only(part) and vector == scalar
            else vector / plan.register_lanes(dtype)
        )

    def _is_vector(self, access: ir.Load | ir.Store) -> bool:
        """Whether the lanes' elements are the same one, or adjacent."""
        plan, row = self.plan, ir.Var(ir.INT, self.plan.loop.counter)
        varying = [axis for axis, index in enumerate(access.indices) if self.variance.varies(index)]
        if not varying or access.array in plan.locals or len(varying) > 1:
            return not varying
        terms, _ = affine(access.indices[varying[0]])
        if terms.pop(row, 0) != 1 or self.variance.varies(*terms):
            return False
        is_staged = access.array in plan.stages and access.indices[0] == row
        return is_staged or plan.is_adjacent(access.array, varying[0])


def _has_break(loop: ir.For) -> bool:
    return any(isinstance(each, ir.Break) for each in ir.exits(loop.body))


def _has_recurrence(loop: ir.For) -> bool:
    """Whether an iteration needs a value from the one before, other than a running total."""
    steps = list(ir.walk(loop.body))
    unset = {node.name for node in steps if isinstance(node, ir.Assign)} - running_totals(
        loop
    ).keys()
    for node in steps:
        if ir.reads(node) & unset:
            return True
        unset.discard(ir.target(node))
    return False


def _converges(loop: ir.For) -> bool:
    """Whether a loop refines a value until it is good enough, as Newton's method does."""
    return _has_break(loop) and _has_recurrence(loop)


def _parts(node: ir.Stmt) -> list[ir.Expr | ir.Stmt]:
    """What a statement computes, leaving out the arithmetic of indices."""
    found: list[ir.Expr | ir.Stmt] = [node] if isinstance(node, Access | ir.Check) else []
    waiting = [node.value] if isinstance(node, Access) else list(ir.operands(node))
    while waiting:
        part = waiting.pop()
        found += [part] if isinstance(part, ir.Load | ir.Apply | ir.Cast) else []
        if isinstance(part, ir.Load):
            nested = (inner for index in part.indices for inner in ir.subexpressions(index))
            found += [inner for inner in nested if isinstance(inner, ir.Load)]
        else:
            waiting += ir.operands(part)
    return found


def _cycles(part: ir.Expr | ir.Stmt) -> tuple[float, float]:
    match part:
        case ir.Apply(_, "sqrt" | "divide"):
            return _ROOT
        case ir.Apply(_, "power", (_, ir.Const(value=exponent))) if is_simple_exponent(exponent):
            return _ROOT
        case ir.Apply(dtype, op) if op in INLINE_FUNCTIONS and dtype.kind == "f":
            return _ELEMENTARY
        case ir.Apply(dtype, "floor_divide" | "remainder", (_, by)) if dtype.kind != "f":
            return _SIMPLE if isinstance(by, ir.Const) else _DIVISION
        case ir.Apply(_, op) if op in (*FLOAT_FUNCTIONS, "floor_divide", "remainder"):
            return _LIBRARY_CALL, _LIBRARY_CALL
    return _SIMPLE


def _scalar_only(part: ir.Expr | ir.Stmt) -> bool:
    """Whether LLVM cannot make vector code of a loop that has this."""
    is_periodic = isinstance(part, ir.Apply) and part.op in ("sin", "cos")
    return is_periodic or _cycles(part) in (_DIVISION, (_LIBRARY_CALL, _LIBRARY_CALL))


def _branches(node: ir.If, costs: list[float], in_loop: bool) -> float:
    has_loop = any(isinstance(each, ir.For) for each in ir.walk((node,)))
    return sum(costs) * (_RARELY if has_loop and in_loop and not _is_entry_test(node) else 1)


def _is_entry_test(node: ir.If) -> bool:
    ends = [(each.start, each.stop) for each in node.body if isinstance(each, ir.For)]
    return tuple(ir.operands(node.condition)) in ends


def _depends_on_data(loop: ir.For, plan: Plan) -> bool:
    """Whether a loop's bounds come from an array, as in a sparse matrix."""
    names = ir.reads(loop)
    for node in reversed(list(ir.walk(plan.scalar.body))):
        names |= ir.reads(node) if isinstance(node, ir.Assign) and node.name in names else set()
    return any(isinstance(plan.scalar.types[name], ir.Array) for name in names)


def _trips(loop: ir.For, plan: Plan) -> float:
    if known := len(constant_range(loop)):
        return known
    guess = _TRIPS_BY_DATA if _depends_on_data(loop, plan) else _TRIPS
    return max(1, min(guess, plan.pace.most_trips(loop) // 2))
