"""What an outermost `for` runs over, restated as a range of rows and an item for each row.

Python evaluates the parts once, before the loop: each range and array, `enumerate`'s start and
`zip`'s strict. The translated loop then takes its items from those by position.
"""

import ast
import builtins
import operator
from collections.abc import Sized
from typing import Any

import numpy as np

from phasefit.translate.source import Source

ROW = ".row"  # Like all names with a dot, no Python source can spell it.


class Iterable:
    """`parts` are the expressions that Python evaluates, and `tree` the iterable made of them."""

    def __init__(self, loop: ast.For, source: Source, prefix: str) -> None:
        self.parts: dict[str, ast.expr] = {}
        self._source, self._prefix, self._where = source, prefix, source.at(loop)
        self._assigned = {
            node.id
            for node in ast.walk(loop)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        self.tree = core = self._cut(loop.iter)
        self.names = {node.id for node in ast.walk(loop.iter) if isinstance(node, ast.Name)}
        self.backwards = False
        while isinstance(core, ast.Call) and callee(core) in ("reversed", "list"):
            core, self.backwards = core.args[0], self.backwards ^ (callee(core) == "reversed")
        self._core = core  # The order of the rows does not matter.
        # The name of the range, if the items are a range's own.
        self.range = core.id if isinstance(core, ast.Name) and self._is_range(core.id) else None

    def _cut(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Name(name), args, words) if self._is_builtin(name, args):
                keywords = [word.arg for word in words]
                if name == "enumerate" and (len(args), keywords) in _ENUMERATE:
                    start = [*args[1:], *(word.value for word in words)]
                    return ast.Call(node.func, [self._cut(args[0]), *map(self._part, start)], [])
                if name == "zip" and args and keywords in ([], ["strict"]):
                    inner = [self._cut(arg) for arg in args]
                    strict = [ast.keyword("strict", self._part(word.value)) for word in words]
                    return ast.Call(node.func, inner, strict)
                if name in ("reversed", "list") and len(args) == 1 and not words:
                    return ast.Call(node.func, [self._cut(args[0])], [])
        return self._part(node)

    def _is_builtin(self, name: str, args: list[ast.expr]) -> bool:
        source, starred = self._source, any(isinstance(arg, ast.Starred) for arg in args)
        is_own = not source.is_local(name) and source.outer(name) is vars(builtins).get(name)
        return is_own and not starred

    def _part(self, node: ast.expr) -> ast.expr:
        name = f"{self._prefix}_{len(self.parts)}"
        self.parts[name] = node
        return load(name)

    def _is_range(self, name: str) -> bool:
        return callee(self.parts[name]) in ("range", "prange")

    def _is_arange(self, name: str) -> bool:
        """Whether a part is `np.arange` with a step of one, whose items follow from the row."""
        match self.parts[name]:
            case ast.Call(ast.Attribute(ast.Name(module), "arange"), [_] | [_, _], []):
                starred = any(isinstance(node, ast.Starred) for node in ast.walk(self.parts[name]))
                return not starred and self._source.outer(module) is np
        return False

    def item(self) -> ast.expr:
        """The value of the loop's target in the row `ROW`."""
        return self._item(self._core, load(ROW))

    def _item(self, node: ast.expr, position: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Name("enumerate"), [inner, *start]):
                number = ast.BinOp(start[0], ast.Add(), position) if start else position
                return ast.Tuple([number, self._item(inner, position)], ast.Load())
            case ast.Call(ast.Name("zip"), parts):
                return ast.Tuple([self._item(part, position) for part in parts], ast.Load())
            case ast.Call(ast.Name("reversed"), [inner]):
                return self._item(inner, ast.BinOp(load(_last(node)), ast.Sub(), position))
            case ast.Call(_, [inner]):
                return self._item(inner, position)
        assert isinstance(node, ast.Name)
        original = self.parts[node.id]
        if isinstance(original, ast.Call) and self._is_range(node.id):
            count = len(original.args) + 2 * any(isinstance(a, ast.Starred) for a in original.args)
            if count > 2:
                position = ast.BinOp(position, ast.Mult(), load(f"{node.id}.step"))
            return (
                ast.BinOp(load(f"{node.id}.start"), ast.Add(), position) if count > 1 else position
            )
        if self._is_arange(node.id):
            number = ast.BinOp(load(f"{node.id}.start"), ast.Add(), position)
            return ast.Call(load(f"{node.id}.type"), [number], [])
        # Under its own name, an array that the body writes too is seen to be the same one.
        is_named = isinstance(original, ast.Name) and original.id not in self._assigned
        return ast.Subscript(original if is_named else node, position, ast.Load())

    def rows(self, variables: dict[str, Any]) -> range:
        """The rows for these values of the parts. Adds the other numbers that `item` reads."""
        if self.range and type(rows := variables[self.range]) is range:
            return rows
        return range(self._length(self._core, variables))

    def _length(self, node: ast.expr, variables: dict[str, Any]) -> int:
        if isinstance(node, ast.Name):
            value = variables[node.id]
            if not isinstance(value, range if self._is_range(node.id) else Sized):
                raise self._where.refuse(
                    f"`{ast.unparse(self.parts[node.id])}` is a {type(value).__name__}",
                    "Loop over a range, an array, or enumerate, zip or reversed of those.",
                )
            if isinstance(value, range):
                variables |= {f"{node.id}.start": value.start, f"{node.id}.step": value.step}
            elif isinstance(value, np.ndarray) and self._is_arange(node.id):
                variables[f"{node.id}.start"] = value[:1].sum().item()
                variables[f"{node.id}.type"] = value.dtype.type
            return len(value)
        assert isinstance(node, ast.Call)
        if callee(node) == "zip":
            lengths = [self._length(part, variables) for part in node.args]
            strict = any(variables[ast.unparse(word.value)] for word in node.keywords)
            if strict and len(set(lengths)) > 1:
                raise ValueError(f"zip() with strict=True was given lengths {lengths}")
            return min(lengths)
        length = self._length(node.args[0], variables)
        variables[_last(node)] = length - 1
        for start in map(ast.unparse, node.args[1:]):
            variables[start] = operator.index(variables[start])
        return length


# How many arguments, and which keywords, `enumerate` may have.
_ENUMERATE: tuple[Any, ...] = ((1, []), (2, []), (1, ["start"]))


def _last(call: ast.Call) -> str:
    return f".last of {ast.unparse(call)}"


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def callee(node: ast.expr) -> str | None:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return None
