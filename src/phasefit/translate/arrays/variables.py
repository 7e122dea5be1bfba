"""Names that stand for arrays, and statements that write arrays.

A name that is given one array is only another word for it. One that may be given several, as in
`v = matrix @ v`, has a box: a local array into which each is copied. Python would share memory
where a box copies, so from then on neither array may be changed in place.
"""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arithmetic import COMPARISONS
from phasefit.translate.arrays.indexing import Indexing
from phasefit.translate.arrays.tensors import Array, Computed, Selection, StartAgain, root
from phasefit.translate.ir import BOOL, Const, Expr
from phasefit.translate.statements import Frame, leaves
from phasefit.translate.values import Static, Tensor, Value, View


class Widen(Exception):
    """An argument must be given as an array of this shape and type, as the loop makes it one."""

    def __init__(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.name, self.shape, self.dtype = name, shape, dtype


class Variables(Indexing):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.rebound: set[str] = set()  # Arguments that the loop replaces by new arrays.
        self.sequences: set[str] = set()  # Arrays that were given as lists or tuples.
        self.row_arrays: list[ir.Stmt] = []  # The boxes, which last for the whole row.
        self._boxes: dict[Hashable, View] = {}
        self._changing: set[str] = set()  # The boxes of variables.
        self._mutated: set[str] = set()
        self._shared: set[Any] = set()  # Arrays that share memory in Python, and not here.
        self._depths: dict[str, int] = {}
        # What each box shares, and from which depth. It matters once the box has a name.
        self._origins: defaultdict[Any, list[tuple[Any, int]]] = defaultdict(list)

    def declare(self, stem: str, kind: np.dtype | ir.Array) -> str:
        name = super().declare(stem, kind)
        self._depths[name] = self.depth
        return name

    def operate(self, op: str, left: Value, right: Value | None, node: ast.AST) -> Value:
        operands = [left] if right is None else [left, right]
        if not any(isinstance(each, View | Tensor) for each in operands):
            return super().operate(op, left, right, node)
        if not any(map(self._is_numpy, operands)):
            raise self.unsupported(node, "Make the list or tuple an array before the loop.")
        build = self.unary if right is None else self.compare if op in COMPARISONS else self.binary
        return self.elementwise(partial(build, op), *(self.operand(v, node) for v in operands))

    def operand(self, value: Value, node: ast.AST) -> Any:
        return value if isinstance(value, Expr | Selection) else self.as_array(value, node)

    def _is_numpy(self, value: Value) -> bool:
        base = root(value) if isinstance(value, Array) else value
        return (
            base.array not in self.sequences if isinstance(base, View) else isinstance(base, Tensor)
        )

    def _snapshot(self, value: Any) -> Any:
        if isinstance(value, Selection):
            values, mask = map(self._snapshot, (value.values, value.mask))
            return replace(value, values=values, mask=mask)
        if not isinstance(value, Array):
            return super()._snapshot(value)
        if isinstance(base := root(value), Computed):
            self.named.add(base)
            return value
        self._share(base.array)
        if base.array in self._changing:
            copy = self.stored(value)
            self._shared |= {copy.array, base.array}
            return copy
        return self.pin(value)

    def _bind(self, mention: ast.Name | str, value: Value) -> None:
        name = mention if isinstance(mention, str) else mention.id
        frame, live_range = self.frame, self.frame.live_ranges.of(mention)
        is_array, held = isinstance(value, Array), frame.bound.get(live_range)
        if not frame.path and name in frame.entry and frame.live_ranges.of(name) == live_range:
            if is_array or isinstance(held, View):
                return self._rebind_argument(name, held, value)
        elif (frame.path, live_range) in self.notes.boxes and isinstance(value, Array | Expr):
            frame.bound[live_range] = box = self.into_box(
                (frame.path, live_range), value, self._frames
            )
            self._changing.add(box.array)
            self._share(box.array)
            self.user_names[box.array] = name
            return None
        elif isinstance(held, Array) or (
            is_array and (live_range in frame.bound or live_range in frame.names)
        ):
            if isinstance(held, Array | Expr | None) and isinstance(value, Array | Expr):
                raise self._new_box(
                    (frame.path, live_range), held if isinstance(held, Array) else value
                )
        elif isinstance(value, View) and mention is name and value.array in self._changing:
            frame.bound[live_range] = self.pin(value)  # A helper cannot rebind its caller's name.
            return None
        super()._bind(mention, value)
        if isinstance(value, Expr) and live_range in frame.names:
            once = len(frame.live_ranges.assignments(live_range)) == (mention is not name)
            slot = self._slot(live_range, name)
            if (
                once
                and type(slot) is ir.Var
                and (frame.path or frame.live_ranges.of(name) != live_range)
            ):
                self.define(ir.Var(slot.dtype, slot.name), value)
        return None

    def _new_box(self, key: Hashable, like: Any) -> StartAgain:
        shape = tuple(map(self.capacity, like.shape))
        if not all(map(self.is_fixed, shape)):
            raise self.where.refuse(
                f"`{self.text}` gives one of several arrays, whose size may differ from one "
                "iteration to the next",
                "Give each array its own name.",
            )
        self.notes.boxes[key] = shape, like.dtype
        return StartAgain()

    def into_box(self, key: Hashable, value: Array | Expr, frames: list[Frame]) -> View:
        """Copy a value into a box. `frames` are those whose names may still reach the value."""
        if key not in self.notes.boxes:
            raise self._new_box(key, value)
        shape, dtype = self.notes.boxes[key]
        if not isinstance(value, Expr) and value.dtype != dtype:
            if any(each.kind in "iu" and each != ir.INT for each in (dtype, value.dtype)):
                raise self.where.refuse(
                    f"`{self.text}` gives {value.dtype} where another path gives {dtype}",
                    "Convert one of them with astype.",
                )
            if not np.can_cast(value.dtype, dtype):
                self.notes.boxes[key] = shape, np.promote_types(dtype, value.dtype)
                raise StartAgain
        if key not in self._boxes:
            with self.nested() as allocation:
                self._boxes[key] = self.local(shape, dtype)
            self.row_arrays += allocation
            self._depths[self._boxes[key].array] = 0
        self._replace(self._boxes[key], value, frames)
        return self._boxes[key]

    def _rebind_argument(self, name: str, held: Any, value: Any) -> None:
        if not isinstance(value, Array):
            raise self.where.refuse(
                f"`{name}` is an array before the loop, and something else here",
                "Give each its own name.",
            )
        if not isinstance(held, View) or not np.can_cast(value.dtype, held.dtype):
            shape = [
                self.notes.assumptions.ask(self.resolved(n), self.measures()) for n in value.shape
            ]
            if None in shape:
                raise self._new_box(None, value)
            dtype = np.promote_types(held.dtype, value.dtype) if held else value.dtype
            raise Widen(name, tuple(size or 0 for size in shape), dtype)
        if held.array in self._mutated:
            raise self._sharing()
        self.rebound.add(name)
        self._changing.add(held.array)
        self._shared.add(held.array)
        self._replace(held, value, self._frames)
        self._share(held.array)

    def _replace(self, box: View, value: Array | Expr, frames: list[Frame]) -> None:
        if isinstance(value, Array):
            if len(value.shape) != len(box.shape):
                raise self.where.refuse(
                    f"`{self.text}` gives an array of {len(value.shape)} dimensions where another "
                    f"path gives {len(box.shape)}",
                    "Give each its own name.",
                )
            for pair in zip(value.shape, box.shape, strict=True):
                problem = "gives one of several arrays, which must all have the same shape"
                self.check(ir.predicate("equal", *pair), ValueError, problem)
            self._note_sharing(box, root(value), frames)
        self.fill(box, value)

    def _note_sharing(self, box: View, source: View | Computed, frames: list[Frame]) -> None:
        own = source.array if isinstance(source, View) else source
        reachable = {each for frame in frames for each in _roots(tuple(frame.bound.values()))}
        if own != box.array and own in {*reachable, *self._shared, *self.captured_arrays}:
            depth = source.depth if isinstance(source, Computed) else self._depths[source.array]
            self._origins[box.array] += [(own, depth), *self._origins[own]]
            self._shared.add(box.array)

    def _share(self, box: str) -> None:
        for source, depth in self._origins.pop(box, ()):
            # An array from outside the loop at hand would be changed in its next iteration.
            if depth < self.depth and {box, source} & self._mutated:
                raise self._sharing()
            self._shared.add(source)

    def _sharing(self) -> Exception:
        return self.where.refuse(
            f"`{self.text}` involves an array that is changed in place, and that on some paths "
            "shares its memory with another",
            "Assign a .copy() of it, or write `a = a + b` in place of `a += b`.",
        )

    def read_only(self, array: Array) -> None:
        """Refuse any later write to an array, of which NumPy may have made a view or a copy."""
        base = root(array)
        self._shared.add(base.array if isinstance(base, View) else base)

    def write(self, target: Array | Selection, value: Any) -> None:
        """Change an array in place."""
        mask = None
        if isinstance(target, Selection):
            alike = isinstance(value, Selection) and value.origin == target.origin
            if not alike and not isinstance(value, Expr):
                raise self.where.refuse(
                    f"`{self.text}` assigns an array to a masked selection", "Use np.where."
                )
            mask, value = target.mask, value.values if alike else value
            target = target.values
        elif isinstance(value, Selection):
            raise self.where.refuse(
                f"`{self.text}` stores a masked selection", "Use np.where, or a loop."
            )
        base = root(target)
        if (base.array if isinstance(base, View) else base) in self._shared:
            raise self._sharing()
        if isinstance(base, View):
            self._mutated.add(base.array)
        if target.shape:
            self.fill(target, value, mask)
        else:
            self.store(self.place(target, ()), value)

    def _target(self, target: ast.Subscript) -> tuple[Array | Selection, bool]:
        base = self.value(target.value)
        if not isinstance(base, Array):
            raise self.unsupported(target, "Write to a NumPy array.")
        text, self.text = self.text, ast.unparse(target)
        part, scatters = self.indexed(base, target.slice)
        self.text = text
        is_part = isinstance(part, View) and part.shape
        return self.pin(part) if is_part else part, scatters and not isinstance(part, Selection)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Subscript():
                part, _ = self._target(target)
                is_element = isinstance(part, Array) and not part.shape
                text, self.text = self.text, ast.unparse(target)
                self.write(part, (self.as_scalar if is_element else self.operand)(value, target))
                self.text = text
            case ast.Tuple(parts) if isinstance(value, Array) and not isinstance(value, View):
                count = ir.predicate("equal", value.shape[0], ir.integer(len(parts)))
                self.check(count, ValueError, f"needs exactly {len(parts)} values")
                items = [
                    self._snapshot(self._item(value, ir.integer(n))) for n in range(len(parts))
                ]
                self.assign(target, tuple(items))
            case _:
                super().assign(target, value)

    def _update(self, node: ast.AugAssign, op: str) -> None:
        target, scatters = node.target, False
        part: Any
        if isinstance(target, ast.Subscript):
            part, scatters = self._target(target)
        else:
            part = self.value(target)
        if scatters:
            raise self.where.refuse(
                f"`{self.text}` updates an element only once where an index is repeated",
                "Use np.add.at, or loop over the indices.",
            )
        if not isinstance(part, Array | Selection):
            self.assign(target, self.operate(op, part, self.value(node.value), node))
        elif isinstance(part, Array) and not part.shape:
            new = self.operate(op, self.element(part, ()), self.scalar(node.value), node)
            self.write(part, new)
        else:
            self.write_result(part, self.operate(op, part, self.literal(node.value), node))

    def write_result(self, target: Any, result: Any) -> None:
        """Store an operator's result, as a ufunc does with `out`."""
        old, new = (getattr(each, "values", each).dtype for each in (target, result))
        if not np.can_cast(new, old, "same_kind"):
            raise self.where.refuse(
                f"`{self.text}` would store {new} in an array of {old}, which NumPy refuses",
                "Make the array of the wider type.",
            )
        self.write(target, result)

    def _value(self, node: ast.expr) -> Value:
        if not isinstance(node, ast.IfExp):
            return super()._value(node)
        taken = self.condition(node.test)
        if isinstance(taken, Const):
            return self.value(node.body if taken.value else node.orelse)
        key, preludes = self.new_key(), []
        values: list[Any] = []
        for branch in (node.body, node.orelse):
            with self.nested() as prelude:
                values.append(value := self.value(branch))
                if isinstance(value, Array) or (
                    isinstance(value, Expr) and key in self.notes.boxes
                ):
                    values[-1] = self.into_box(key, value, self._frames)
                else:
                    self.as_scalar(value, branch)
            preludes.append(prelude)
        if isinstance(values[0], Expr):
            return self._either(taken, preludes, values)
        self.block.append(ir.If(self.where, taken, *map(tuple, preludes)))
        return values[0]

    def _return(self, value: Value, node: ast.Return) -> None:
        frame, items = self.frame, value if isinstance(value, tuple) else (value,)
        gives_arrays = any(isinstance(item, View | Tensor) for item in items)
        gave_arrays = not isinstance(frame.objects, Static)
        if not frame.path or not (gives_arrays or gave_arrays):
            return super()._return(value, node)
        results: list[Value] = []
        for position, item in enumerate(items):
            key = frame.path, position
            if frame.returned and (isinstance(item, Array) or key in self.notes.boxes):
                results.append(self.into_box(key, self.operand(item, node), self._frames[:-1]))
            elif frame.returned or isinstance(item, Expr):
                self._set(position, "result", self.as_scalar(item, node.value or node))
                results.append(self._slot(position, "result"))
            else:
                results.append(self.pin(item))
        earlier = frame.objects if isinstance(frame.objects, tuple) else (frame.objects,)
        uneven = frame.results is not None or (gave_arrays and len(earlier) != len(results))
        if uneven or not leaves(frame.source.tree.body):
            raise self.where.refuse(
                f"`{frame.source.tree.name}` does not return the same kind of value on every path",
                "End each path with a return of the same form.",
            )
        frame.objects = tuple(results) if isinstance(value, tuple) else results[0]
        if frame.returned:
            self.block.append(ir.Assign(self.where, frame.returned.name, Const(BOOL, True)))
            self.block.append(ir.Break(self.where))
        return None


def _roots(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _roots(item)
    elif isinstance(value, Array):
        base = root(value)
        yield base.array if isinstance(base, View) else base
