"""Lowers Python statements to the IR, inlining helpers and settling each variable's type."""

import ast
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arithmetic import Provisional, join
from phasefit.translate.expressions import OPERATORS, Expressions
from phasefit.translate.ir import BOOL, INT, Const, Expr, Var
from phasefit.translate.live_ranges import LiveRanges
from phasefit.translate.source import Source, parse
from phasefit.translate.values import Static, Value, View

# What an argument is: an array, a fixed object, or a scalar typed like this bare expression.
Kind = ir.Array | Static | Expr
L = TypeVar("L", bound="Lowering")

# After this many passes types may only widen, which ends the search.
_FREE_PASSES = 6
_NOTHING = Static(None)


@dataclass
class Frame:
    """One function, or one expansion of a helper."""

    source: Source
    live_ranges: LiveRanges
    path: tuple[Hashable, ...]  # The calls that led here, which name the frame in every pass.
    entry: set[str] = field(default_factory=set)
    bound: dict[Hashable, Value] = field(default_factory=dict)
    names: dict[Hashable, str] = field(default_factory=dict)
    results: int | None = None  # How many values it returns.
    returned: Var | None = None  # Set by a helper's early return, to leave its loops.
    calls: int = 0
    enclosing: "Frame | None" = None  # Of a nested function: where it was defined.
    objects: Value = _NOTHING  # What it returns, if that is not numbers.


class Lowering(Expressions):
    """One pass over a function, which trusts the variable types that the last pass found."""

    def __init__(self, checked: bool, settled: dict[Hashable, Expr], parsed: dict) -> None:
        super().__init__(checked)
        self.settled = settled
        self.assigned: dict[Hashable, list[Expr]] = {}
        self.user_names: dict[str, str] = {}  # The user's name for each variable and array.
        self.parameters: dict[str, str] = {}
        self.weak: set[str] = set()
        self._parsed = parsed
        self._frames: list[Frame] = []

    @staticmethod
    def common_type(values: Sequence[Expr]) -> Expr:
        """The type of a variable that is given each of these values."""
        return join(values)

    @property
    def frame(self) -> Frame:
        return self._frames[-1]

    def run(self, source: Source, live_ranges: LiveRanges, arguments: Mapping[str, Kind]) -> None:
        self._frames.append(Frame(source, live_ranges, (), set(arguments)))
        self.source, self.where = source, source.at(source.tree)
        for name, kind in arguments.items():
            live_range = live_ranges.of(name)
            if isinstance(kind, Static):
                self.frame.bound[live_range] = self.known(kind.value, name)
            elif isinstance(kind, ir.Array):
                view = self.frame.bound[live_range] = self.view(name, kind)
                self.parameters[name], self.user_names[view.array] = view.array, name
            else:
                self.parameters[name] = self._slot(live_range, name, kind).name
        self.statements(source.tree.body)

    def result_types(self) -> tuple[np.dtype, ...]:
        return tuple(result.dtype for result in self._results())

    def variable(self, node: ast.Name) -> Value | None:
        frame = self.frame
        is_assigned = node.id not in frame.live_ranges.sources.get(
            node, {node.id}
        )  # As in a generator.
        if node.id not in frame.entry and not self.source.is_local(node.id) and not is_assigned:
            return None
        live_range = frame.live_ranges.of(node)
        unset = node.id in frame.live_ranges.sources[node] and node.id not in frame.entry
        if unset or not (live_range in frame.bound or live_range in frame.names):
            raise self.source.at(node).refuse(
                f"`{node.id}` may be read before it is set, or keep an earlier iteration's value",
                "Give it a value on every path that leads here.",
            )
        return (
            frame.bound[live_range]
            if live_range in frame.bound
            else self._slot(live_range, node.id)
        )

    def _slot(self, live_range: Hashable, stem: str, value: Expr | None = None) -> Var:
        """The variable for a web, noting a value that it has to hold."""
        key = self.frame.path, live_range
        if value is not None:
            self.assigned.setdefault(key, []).append(value)
        kind = self.settled.get(key) or join(self.assigned[key])
        if live_range not in self.frame.names:
            self.frame.names[live_range] = self.declare(stem, kind.dtype)
        name = self.frame.names[live_range]
        self.user_names[name] = stem
        if kind.weak:
            self.weak.add(name)
        literal = key not in self.settled and all(isinstance(v, Const) for v in self.assigned[key])
        return (Provisional if literal else Var)(kind.dtype, name, weak=kind.weak)

    def _set(self, live_range: Hashable, stem: str, value: Expr) -> None:
        slot = self._slot(live_range, stem, value)
        # Until the types settle, a literal may not fit the slot that it is headed for.
        fits = join([Expr(slot.dtype), value]).dtype == slot.dtype
        value = self.cast(value, slot.dtype) if fits else ir.Cast(slot.dtype, value)
        self.block.append(ir.Assign(self.where, slot.name, value))

    def _bind(self, mention: ast.Name | str, value: Value) -> None:
        name = mention if isinstance(mention, str) else mention.id
        frame, live_range = self.frame, self.frame.live_ranges.of(mention)
        others = len(frame.live_ranges.assignments(live_range)) - (mention is not name)
        only_value = not others and (mention is name or frame.live_ranges.of(name) != live_range)
        if isinstance(value, Const) and only_value and live_range not in frame.names:
            frame.bound[live_range] = value
        elif isinstance(value, Expr) and live_range not in frame.bound:
            self._set(live_range, name, value)
        elif live_range in frame.bound or live_range in frame.names:
            raise self.where.refuse(
                f"`{name}` stands for more than one array or object",
                "Give each its own name, and update arrays one element at a time.",
            )
        else:
            frame.bound[live_range] = self._snapshot(value)
            if isinstance(value, View):
                self.user_names.setdefault(value.array, name)

    def _snapshot(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(self._snapshot(item) for item in value)
        if isinstance(value, View):
            return replace(value, indices=self._snapshot(value.indices))
        return self.hold(value) if isinstance(value, Expr) else value

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name():
                self._bind(target, value)
            case ast.Subscript():
                self.store(self._element(target), self.as_scalar(value, target))
            case ast.Tuple(parts) if isinstance(value, tuple) and len(value) == len(parts):
                for part, item in zip(parts, self._snapshot(value), strict=True):
                    self.assign(part, item)
            case ast.Tuple(parts) if isinstance(value, View):
                count = ir.predicate("equal", value.shape[0], ir.integer(len(parts)))
                self.check(count, ValueError, f"needs exactly {len(parts)} values")
                items = (self._item(value, ir.integer(n)) for n in range(len(parts)))
                self.assign(target, tuple(items))
            case _:
                raise self.unsupported(target, "Assign to names and array elements, one for one.")

    def _item(self, view: View, index: Expr) -> Value:
        part = self.item(view, index)
        return part if part.shape else self.load(part)

    def _element(self, target: ast.Subscript) -> View:
        base = self.value(target.value)
        if not isinstance(base, View):
            raise self.unsupported(target, "Write to a NumPy array.")
        self.text = ast.unparse(target)
        return self.select(base, target.slice)

    def statements(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            self.where, self.text = self.source.at(node), ast.unparse(node).splitlines()[0]
            self.loaded = set()
            self._statement(node)
            if leaves([node]) or (self.block and isinstance(self.block[-1], ir.Break | ir.Return)):
                break

    def _block(self, body: Sequence[ast.stmt]) -> ir.Block:
        with self.nested() as block:
            self.statements(body)
        return tuple(block)

    def _statement(self, node: ast.stmt) -> None:
        where = self.where
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.Assign(targets, value):
                shared = self._snapshot(self.value(value))
                for target in targets:
                    self.assign(target, shared)
            case ast.AugAssign(target, op, value) if type(op) in OPERATORS:
                self._update(node, OPERATORS[type(op)])
            case ast.If(test, body, orelse):
                taken = self.condition(test)
                if isinstance(taken, Const):
                    self.statements(body if taken.value else orelse)
                else:
                    self.block.append(ir.If(where, taken, self._block(body), self._block(orelse)))
            case ast.For(orelse=[]):
                self._for(node)
                self._leave_if_returned(node)
            case ast.While(orelse=[]):
                self._while(node)
                self._leave_if_returned(node)
            case ast.For() | ast.While():
                raise where.refuse("a loop's `else` cannot be translated", "Use a flag instead.")
            case ast.Break():
                self.block.append(ir.Break(where))
            case ast.Continue():
                self.block.append(ir.Continue(where))
            case ast.Return(value):
                self._return(self.value(value) if value else Static(None), node)
            case ast.Assert(test):
                self.check(self.condition(test), AssertionError, "failed")
            case ast.Raise(ast.Call(ast.Name() as kind) | (ast.Name() as kind)):
                error = self.source.outer(kind.id)
                if not (self.checked and isinstance(error, type) and issubclass(error, Exception)):
                    raise self.unsupported(node)
                self.check(Const(BOOL, False), error, "was reached")
            case _:
                raise self.unsupported(node)

    def _update(self, node: ast.AugAssign, op: str) -> None:
        target, value = node.target, node.value
        if not isinstance(target, ast.Subscript):
            self.assign(target, self.binary(op, self.scalar(target), self.scalar(value)))
            return
        text, element = self.text, self._element(target)
        old = self.as_scalar(element if element.shape else self.load(element), target)
        self.text = text
        self.store(element, self.binary(op, old, self.scalar(value)))

    def _while(self, node: ast.While) -> None:
        where = self.where
        with self.nested() as block:
            done = ir.predicate("logical_not", self.condition(node.test))
            block.append(ir.If(where, done, (ir.Break(where),)))
            self.statements(node.body)
        self.block.append(ir.While(where, tuple(block)))

    def _counter(self, stem: str) -> Var:
        counter = Var(INT, self.declare(stem, INT), weak=True)
        self.user_names[counter.name] = stem
        return counter

    def _for(self, node: ast.For) -> None:
        where = self.where
        start, stop, step, item = self._iteration(node.iter)
        stem = node.target.id if isinstance(node.target, ast.Name) else "position"
        counter = self._counter(stem)
        with self.nested() as body:
            value = item(counter)
            if value is counter and self._only_counts(node):
                self.frame.bound[self.frame.live_ranges.of(node.target)] = counter
            else:
                self.assign(node.target, value)
            self.statements(node.body)
        self.block.append(ir.For(where, counter.name, start, stop, step, tuple(body)))

    def _only_counts(self, node: ast.For) -> bool:
        """Whether the loop's variable is set nowhere else, and so is not read after the loop."""
        live_ranges, name = self.frame.live_ranges, getattr(node.target, "id", None)
        alone = live_ranges.assignments(node.target) == [node.target]
        return alone and live_ranges.of(name) != live_ranges.of(node.target)

    def _iteration(self, node: ast.expr) -> tuple[Expr, Expr, int, Callable[[Expr], Value]]:
        """The bounds and step of a counter, and the item that each of its values yields."""
        zero, plain = ir.integer(0), isinstance(node, ast.Call) and not node.keywords
        callee = self.value(node.func) if isinstance(node, ast.Call) else None
        function = callee.value if plain and isinstance(callee, Static) else None
        args: list[ast.expr] = getattr(node, "args", [])
        if is_range(function) and 1 <= len(args) <= 3:
            bounds = [self.index(arg) for arg in args]
            start, stop, step = [*([zero] if len(args) == 1 else []), *bounds, ir.integer(1)][:3]
            if isinstance(step, Const) and step.value:
                return start, stop, step.value, lambda counter: counter
            count, item = self._counted(start, stop, step)
            return zero, count, 1, item
        if (function is enumerate and len(args) == 1) or (function is zip and args):
            counts, items = zip(*(self._sequence(arg) for arg in args), strict=True)
            if function is enumerate:
                return zero, counts[0], 1, lambda n: (n, items[0](n))
            shortest = reduce(lambda a, b: self.choose("min", a, b), counts)
            return zero, shortest, 1, lambda n: tuple(item(n) for item in items)
        view = self._snapshot(self.value(node))
        if not isinstance(view, View):
            raise self.unsupported(node, "Loop over a range, an array, enumerate or zip.")
        return zero, view.shape[0], 1, lambda n: self._item(view, n)

    def _sequence(self, node: ast.expr) -> tuple[Expr, Callable[[Expr], Value]]:
        start, stop, step, item = self._iteration(node)
        if (start, step) == (ir.integer(0), 1):
            return stop, item
        return self._counted(start, stop, ir.integer(step))

    def _counted(self, start: Expr, stop: Expr, step: Expr) -> tuple[Expr, Callable[[Expr], Expr]]:
        start, step = self.hold(start), self.hold(step)
        steps_back = self.binary("floor_divide", self.binary("subtract", start, stop), step)
        count = self.unary("negative", steps_back)
        return count, lambda n: self.binary("add", start, self.binary("multiply", n, step))

    def inline(self, function: FunctionType, args: list[Value], named: dict[str, Value]) -> Value:
        if function not in self._parsed:
            self._parsed[function] = self.prepared(parse(function))
        self.watch(function, "__code__")
        for name in filter(partial(getattr, function), ("__defaults__", "__kwdefaults__")):
            self.watch(function, name)
        signature = inspect.signature(function, follow_wrapped=False)
        source, live_ranges = self._parsed[function]
        return self.expand(source, live_ranges, signature, args, named)

    @classmethod
    def prepared(cls, source: Source) -> tuple[Source, LiveRanges]:
        return source, LiveRanges(source.tree.body)

    def expand(
        self,
        source: Source,
        live_ranges: LiveRanges,
        signature: inspect.Signature,
        args: list[Value],
        named: dict[str, Value],
        enclosing: Frame | None = None,
    ) -> Value:
        """Lower a function's body in place of a call to it, and return the call's value."""
        where, text, pending, caller = self.where, self.text, self.loaded, self.frame
        if any(frame.source is source for frame in self._frames):
            raise where.refuse(f"`{source.tree.name}` calls itself", "Use a while loop.")
        try:
            given = signature.bind(*args, **named).arguments
        except TypeError as error:
            raise where.refuse(f"`{text}`: {error}", "Match the helper's parameters.") from None
        caller.calls += 1
        path = (*caller.path, caller.calls)
        frame = Frame(source, live_ranges, path, set(signature.parameters), enclosing=enclosing)
        self._frames.append(frame)
        for name, parameter in signature.parameters.items():
            self._bind(name, given[name] if name in given else self.known(parameter.default))
        self.source = source
        body = self._helper_body(source.tree)
        results = self._results()
        self._frames.pop()
        self.source, self.where, self.text, self.loaded = caller.source, where, text, pending
        if pending & {ir.target(step) for step in ir.walk(body)}:
            raise where.refuse(
                f"`{text}` writes an array that the same statement reads",
                "Call it in a statement of its own.",
            )
        self.block.extend(body)
        return results if len(results) > 1 else results[0] if results else frame.objects

    def _helper_body(self, tree: ast.FunctionDef) -> ir.Block:
        where = self.source.at(tree)
        returns = [node for node in ast.walk(tree) if isinstance(node, ast.Return)]
        if all(node is tree.body[-1] for node in returns):
            return self._block(tree.body)
        # A loop that runs once gives early returns something to break out of.
        flag = self.frame.returned = Var(BOOL, self.declare("returned", BOOL))
        body = (*self._block(tree.body), ir.Break(where))
        return ir.Assign(where, flag.name, Const(BOOL, False)), ir.While(where, body)

    def _return(self, value: Value, node: ast.Return) -> None:
        frame = self.frame
        nothing = isinstance(value, Static) and value.value is None
        values = () if nothing else value if isinstance(value, tuple) else (value,)
        uneven = frame.results not in (None, len(values))
        if uneven or (values and not leaves(frame.source.tree.body)):
            raise self.where.refuse(
                f"`{frame.source.tree.name}` does not return as many values on every path",
                "End each path with a return of the same form.",
            )
        frame.results = len(values)
        for position, item in enumerate(values):
            self._set(position, "result", self.as_scalar(item, node.value or node))
        if not frame.path:
            self.block.append(ir.Return(self.where, self._results()))
        elif frame.returned:
            self.block.append(ir.Assign(self.where, frame.returned.name, Const(BOOL, True)))
            self.block.append(ir.Break(self.where))

    def _results(self) -> tuple[Var, ...]:
        return tuple(self._slot(position, "result") for position in range(self.frame.results or 0))

    def _leave_if_returned(self, loop: ast.stmt) -> None:
        if self.frame.returned and any(isinstance(node, ast.Return) for node in ast.walk(loop)):
            self.block.append(ir.If(self.where, self.frame.returned, (ir.Break(self.where),)))


def is_range(function: Any) -> bool:
    return function is range or getattr(function, "__name__", None) == "prange"


def leaves(body: Sequence[ast.stmt]) -> bool:
    """Whether control never runs off the end of these statements."""
    return LiveRanges(body).end is None


def lower(source: Source, arguments: Mapping[str, Kind], checked: bool) -> Lowering:
    """Lower a function of the plain subset."""
    return lower_with_types(Lowering, source, arguments, checked)


def lower_with_types(
    dialect: type[L], source: Source, arguments: Mapping[str, Kind], checked: bool, *extra: Any
) -> L:
    """Lower a function again and again, until its variables' types stop changing.

    `extra` goes to the dialect's constructor.
    """
    (source, live_ranges), passes = dialect.prepared(source), 0
    settled: dict[Hashable, Expr] = {}
    parsed = {source.function: (source, live_ranges)}
    while True:
        lowering = dialect(checked, settled, parsed, *extra)
        lowering.run(source, live_ranges, arguments)
        passes += 1
        found = {
            key: dialect.common_type(
                [*values, settled.get(key, values[0])] if passes > _FREE_PASSES else values
            )
            for key, values in lowering.assigned.items()
        }
        if found == settled and all(found[key].weak == settled[key].weak for key in found):
            return lowering
        settled = found
