"""Arrays as formulas: their shapes, their elements, and the loops that store them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.assumptions import Assumptions, Measures, evaluate, measure, whole
from phasefit.translate.ir import INT, Const, Expr, Var, predicate
from phasefit.translate.library import FLOAT_FUNCTIONS
from phasefit.translate.mixed import Mixed, WithMixedTypes, plain
from phasefit.translate.values import Tensor, View

Indices = tuple[Expr, ...]
Shape = tuple[Expr, ...]

ZERO, ONE = ir.integer(0), ir.integer(1)
# An array of up to so many elements is stored if that saves work.
SHORT = 1024
_COSTLY = (*FLOAT_FUNCTIONS, "divide", "floor_divide", "remainder")


@dataclass(frozen=True, eq=False)
class Computed(Tensor):
    """A new array, whose elements a formula gives."""

    shape: Shape
    dtype: np.dtype
    formula: Callable[[Indices], Expr]
    key: Hashable  # Names it in every pass.
    reads: frozenset[str]
    costly: bool
    where: ir.Location
    text: str
    born: int  # How many variables had been declared.
    depth: int  # How many of the user's loops were open.


@dataclass(frozen=True, eq=False)
class Window(Tensor):
    """Some elements of another array. `locate` turns its indices into those of `base`."""

    base: View | Computed
    shape: Shape
    locate: Callable[[Indices], Indices]
    guides: tuple[Any, ...] = ()  # The arrays of indices that `locate` reads.

    @property
    def dtype(self) -> np.dtype:
        return self.base.dtype


Array = View | Computed | Window


@dataclass(frozen=True, eq=False)
class Selection(Tensor):
    """`values[mask]`, whose length only a loop could tell."""

    values: Array
    mask: Array
    origin: Array  # The mask as it was given, which is equal for selections by the same one.

    @property
    def is_of_rows(self) -> bool:
        return len(self.origin.shape) < len(self.values.shape)


@dataclass
class Notes:
    """What one pass has found out, and the next must know from its start."""

    examples: Mapping[str, Any]  # The arguments of the call at hand.
    assumptions: Assumptions
    changing: frozenset[str]  # The arguments that are expected to differ from call to call.
    stored: set[Hashable] = field(default_factory=set)
    boxes: dict[Hashable, tuple[Shape, np.dtype]] = field(default_factory=dict)


class StartAgain(Exception):
    """The notes have changed."""


@dataclass
class _Level:
    """The body of one generated loop, or the block around them all."""

    block: list[ir.Stmt]
    first: int  # The position of its first variable among all those declared.
    counter: str
    elements: dict[tuple[Computed, Indices], Expr] = field(default_factory=dict)


def root(array: Array) -> View | Computed:
    return array.base if isinstance(array, Window) else array


def size_of(shape: Sequence[Expr]) -> Expr:
    return reduce(partial(whole, "multiply"), shape) if shape else ONE


class Tensors(WithMixedTypes):
    def __init__(self, checked: bool, settled: dict, parsed: dict, notes: Notes) -> None:
        super().__init__(checked, settled, parsed)
        self.notes = notes
        self.depth = 0
        self.definitions: dict[Expr, Expr] = {}  # Of the variables that never change.
        self.capacities: dict[Expr, Expr] = {}  # Upper bounds of lengths that vary.
        self.lasting_bounds: dict[Expr, Expr] = {}  # Of lengths that vary only between calls.
        self.named: set[Computed] = set()
        self._measures: dict[int, Measures] = {}
        self._levels: list[_Level] = []
        self._made: Counter[Hashable] = Counter()
        self._evaluated: set[Computed] = set()
        self._pinned: dict[Expr, tuple[list[ir.Stmt], Expr]] = {}

    def measures(self) -> Measures:
        """The extents of the arguments, and their integers that the loop does not change."""
        count = len(self.parameters) + len(self.captured_arrays)
        if count not in self._measures:
            self._measures[count] = self._measured()
        return self._measures[count]

    def _measured(self) -> Measures:
        live_ranges, examples = self._frames[0].live_ranges, self.notes.examples
        fixed = {
            inner: examples[name]
            for name, inner in self.parameters.items()
            if name in examples
            if isinstance(self.types[inner], ir.Array) or not live_ranges.assignments(name)
        }
        return measure(fixed | self.captured_arrays)

    def resolved(self, value: Expr) -> Expr:
        return ir.substitute(value, self.definitions)

    def is_fixed(self, value: Expr) -> bool:
        """Whether an integer is the same in every row."""
        return evaluate(self.resolved(value), self.measures()) is not None

    def changes_between_calls(self, value: Expr) -> bool:
        """Whether an integer depends on a variable of a loop that Python runs around this one."""
        changing = map(self.parameters.get, self.notes.changing)
        return not ir.reads(self.resolved(value)).isdisjoint(changing)

    def assume(self, op: str, value: Expr, number: int) -> bool:
        """Whether an integer is the same in every row, and compares so with a number."""
        question = predicate(op, self.resolved(value), ir.integer(number))
        return bool(self.notes.assumptions.ask(question, self.measures()))

    def capacity(self, extent: Expr) -> Expr:
        return self.resolved(self.capacities.get(extent, extent))

    def is_short(self, shape: Shape) -> bool:
        return self.assume("less_equal", size_of([*map(self.capacity, shape)]), SHORT)

    def define(self, variable: Var, value: Expr) -> None:
        """Note the value of a variable that is set only here, if that too stays as it is."""
        value, known = self.resolved(value), self.measures()
        steady = all(
            name in known or Var(INT, name) in self.definitions for name in ir.reads(value)
        )
        self.definitions[variable] = value if steady and value.dtype == INT else variable

    def hold(self, value: Expr, stem: str = "t") -> Expr:
        held = super().hold(value, stem)
        if isinstance(held, Var):
            self.define(held, value)
        return held

    def pin(self, value: Any) -> Any:
        """A number or an array's indices as they are now. Equal ones get the same variable."""
        if isinstance(value, View):
            return replace(value, indices=tuple(each and self.pin(each) for each in value.indices))
        if not isinstance(value, Expr) or isinstance(value, Const | ir.Extent):
            return value
        if isinstance(value, Mixed):
            return self.hold(value)
        if value in self.definitions:
            return value
        if self._pinned.get(value, (None,))[0] is not self.block:
            self._pinned[value] = self.block, self.hold(value)
        return replace(self._pinned[value][1], weak=value.weak)

    def _forget(self, name: str) -> None:
        self._pinned = {k: v for k, v in self._pinned.items() if name not in ir.reads(k)}

    def _set(self, live_range: Hashable, stem: str, value: Expr) -> None:
        before = len(self.block)
        super()._set(live_range, stem, value)
        for step in self.block[before:]:
            self._forget(ir.target(step) or "")

    def store(self, part: View, value: Expr) -> None:
        for array in self.named:
            if part.array in array.reads:
                raise self.keep(array)
        super().store(part, value)
        self._forget(part.array)

    def keep(self, array: Computed) -> StartAgain:
        """From the next pass on, store this array where it is made."""
        self.notes.stored.add(array.key)
        return StartAgain()

    def new_key(self) -> Hashable:
        site = self.frame.path, self.where, self.text
        self._made[site] += 1
        return site, self._made[site]

    def computed(
        self,
        shape: Sequence[Expr],
        dtype: np.dtype,
        formula: Callable[[Indices], Expr],
        *sources: Any,
        costly: bool = False,
    ) -> Any:
        """A new array, or a number if it has no axes. `sources` are what the formula reads."""
        if not shape:
            return formula(())
        guides = [guide for each in sources for guide in getattr(each, "guides", ())]
        roots = [root(each) for each in (*sources, *guides) if isinstance(each, Array)]
        reads = frozenset().union(*({r.array} if isinstance(r, View) else r.reads for r in roots))
        costly = (
            costly
            or bool(guides)
            or any(isinstance(each, Computed) and each.costly for each in roots)
        )
        self.loaded |= reads
        array = Computed(
            tuple(shape), dtype, formula, self.new_key(), reads, costly,
            self.where, self.text, len(self.types), self.depth,
        )  # fmt: skip
        return self.stored(array) if array.key in self.notes.stored else array

    def window(
        self, array: Array, shape: Sequence[Expr], locate: Callable[[Indices], Any]
    ) -> Window:
        if isinstance(array, Window):
            return Window(array.base, tuple(shape), lambda at: array.locate(tuple(locate(at))))
        return Window(self.pin(array), tuple(shape), lambda at: tuple(locate(at)))

    def copy(self, array: Array) -> Array:
        array = self.pin(array)
        return self.computed(array.shape, array.dtype, partial(self.element, array), array)

    def local(self, shape: Shape, dtype: np.dtype) -> View:
        """Room in the row's workspace."""
        room = tuple(self.capacity(self.lasting_bounds.get(n, n)) for n in shape)
        if not all(map(self.is_fixed, room)):
            raise self.where.refuse(
                f"`{self.text}` must be stored, and its size may differ from one iteration to the "
                "next",
                "Loop over its elements, or work in an array of the largest size.",
            )
        name = self.declare("local", ir.Array(dtype, (None,) * len(shape)))
        self.block.append(ir.Allocate(self.where, name, room))
        return View(name, dtype, shape, (None,) * len(shape))

    def stored(self, array: Array) -> View:
        view = self.local(array.shape, array.dtype)
        self.fill(view, array)
        return view

    @contextmanager
    def each(self, shape: Sequence[Expr]) -> Iterator[Indices]:
        """Loops over all the indices of a shape."""
        if not shape:
            yield ()
            return
        if self.assume("equal", shape[0], 1):
            with self.each(shape[1:]) as rest:
                yield (ZERO, *rest)
            return
        outer, first = self._levels, len(self.types)
        counter = Var(INT, self.declare("each", INT), weak=True)
        around = outer or [_Level(self.block, 0, "")]
        with self.nested() as body:
            self._levels = [*around, _Level(body, first, counter.name)]
            with self.each(shape[1:]) as rest:
                yield (counter, *rest)
        self._levels = outer
        self.block.append(ir.For(self.where, counter.name, ZERO, shape[0], 1, tuple(body)))

    def place(self, array: Array, at: Indices) -> View:
        """Where an element of a stored array is."""
        if isinstance(array, Window):
            return self.place(array.base, array.locate(at))
        if isinstance(array, Computed):
            raise self.keep(array)
        return reduce(self.item, at, array)

    def element(self, array: Array | Expr, at: Indices) -> Expr:
        if isinstance(array, Expr):
            return array
        if isinstance(array, Window):
            return self.element(array.base, array.locate(at))
        if isinstance(array, View):
            return self.load(self.place(array, at))
        return self._evaluate(array, at)

    def _evaluate(self, array: Computed, at: Indices) -> Expr:
        """An element, computed outside the innermost loops if it is the same all through them."""
        levels, names = self._levels, set().union(*map(ir.reads, at))
        order = list(self.types)
        newest = max([array.born - 1, *map(order.index, names)])
        needed = [level for level in levels if level.first <= newest]
        if needed and (array, at) in needed[-1].elements:
            return needed[-1].elements[array, at]
        idle_loops = any(level.counter not in names for level in needed[1:])
        repeated = idle_loops or array in self._evaluated or self.depth > array.depth
        worth_storing = array.costly and repeated and array.key not in self.notes.stored
        if worth_storing and self.is_short(array.shape):
            raise self.keep(array)
        self._evaluated.add(array)
        outer = self.block, self.where, self.text
        hoisted = len(needed) < len(levels)
        self.block = needed[-1].block if hoisted else self.block
        self._levels, self.where, self.text = needed, array.where, array.text
        value = replace(self.cast(array.formula(at), array.dtype), weak=False)
        if needed and (hoisted or array in self.named):
            value = needed[-1].elements[array, at] = self.hold(value)
        self._levels, (self.block, self.where, self.text) = levels, outer
        return value

    def require_equal(self, one: Expr, other: Expr) -> None:
        if self.resolved(one) != self.resolved(other):
            self.check(predicate("equal", one, other), ValueError, "has shapes that do not match")

    def common_shape(self, *values: Array | Expr) -> Shape:
        """The shape that these broadcast to. `spread` checks that they do."""
        shapes = [value.shape for value in values if not isinstance(value, Expr)]
        result = []
        for axis in range(-max(map(len, shapes), default=0), 0):
            extents = [shape[axis] for shape in shapes if len(shape) >= -axis]
            if len(set(extents)) > 1:
                extents = [each for each in extents if not self.assume("equal", each, 1)] or [ONE]
            result.append(max(extents, key=lambda n: (self.is_fixed(n), n in self.capacities)))
        return tuple(result)

    def spread(self, value: Array | Expr, shape: Shape) -> Array | Expr:
        """A value broadcast to a shape."""
        if isinstance(value, Expr):
            return self.pin(plain(value))
        extra = len(value.shape) - len(shape)
        keeps: list[bool] = []
        for own, wanted in zip(value.shape[::-1], (*shape[::-1], *[ONE] * extra), strict=False):
            keeps.insert(0, own == wanted != ONE or not self.assume("equal", own, 1))
            if keeps[0]:
                self.require_equal(own, wanted)

        def locate(at: Indices) -> Iterator[Expr]:
            own = (*[ZERO] * extra, *at)[-len(keeps) :]
            return (index if kept else ZERO for index, kept in zip(own, keeps, strict=True))

        return self.window(value, shape, locate)

    def elementwise(self, rule: Callable[..., Expr], *operands: Any) -> Any:
        """An array of `rule` applied to the operands' elements, with broadcasting."""
        if selections := [each for each in operands if isinstance(each, Selection)]:
            first = selections[0]
            if any(not isinstance(v, Expr) and not _selects_alike(v, first) for v in operands):
                raise self.where.refuse(
                    f"`{self.text}` mixes a masked selection with another array",
                    "Give the mask a name, and select from each array with it.",
                )
            values = (each.values if isinstance(each, Selection) else each for each in operands)
            return replace(first, values=self.elementwise(rule, *values))
        shape = self.common_shape(*operands)
        parts = [self.spread(each, shape) for each in operands]
        with self.nested() as steps:
            sample = rule(*(p if isinstance(p, Expr) else Var(p.dtype, "") for p in parts))
        nodes: list[Any] = [sample, *ir.walk(tuple(steps))]
        used = (part for node in nodes for part in ir.subexpressions(node))
        costly = any(isinstance(part, ir.Apply) and part.op in _COSTLY for part in used)

        def formula(at: Indices) -> Expr:
            return rule(*(self.element(part, at) for part in parts))

        return self.computed(shape, sample.dtype, formula, *parts, costly=costly)

    def fill(self, target: Array, value: Array | Expr, mask: Array | None = None) -> None:
        """`target[...] = value`, or only where `mask` is true."""
        if isinstance(base := root(target), Computed):
            raise self.keep(base)
        sources = self.spread(value, target.shape), mask and self.spread(mask, target.shape)
        with self.nested() as block:
            written = self._copy(target, *sources)
        parts = (part for node in ir.walk(tuple(block)) for part in ir.subexpressions(node))
        loads = {part for part in parts if isinstance(part, ir.Load) and part.array == base.array}
        if all(load.indices == written.indices for load in loads):
            self.block.extend(block)
        else:  # NumPy reads every element before it writes any.
            source, where = (self.stored(v) if isinstance(v, Array) else v for v in sources)
            self._copy(target, source, where)

    def _copy(self, target: Array, value: Any, mask: Any) -> View:
        with self.each(target.shape) as at:
            chosen = mask and self.element(mask, at)
            part, item = self.place(target, at), self.element(value, at)
            if isinstance(value, Array) and item.dtype.kind in "iu":
                item = self.cast(item, part.dtype)  # Unlike a single number, an array wraps.
            with self.nested() as steps:
                self.store(part, item)
            self.block.extend([ir.If(self.where, chosen, tuple(steps))] if chosen else steps)
        return part


def _selects_alike(value: Any, other: Selection) -> bool:
    return (
        isinstance(value, Selection)
        and value.origin == other.origin
        and len(value.values.shape) == len(other.values.shape)
    )
