"""Functions and lambdas defined inside a translated function, which read its variables."""

import ast
import inspect
from dataclasses import dataclass
from typing import Any

from phasefit.translate.live_ranges import LiveRanges
from phasefit.translate.source import Source, as_definition, python_function
from phasefit.translate.statements import Frame, Lowering
from phasefit.translate.values import Call, Static, Value


@dataclass(frozen=True, eq=False)
class _NestedSource(Source):
    """`function` is the outermost one, whose globals the nested function shares."""

    names: frozenset[str]

    def is_local(self, name: str) -> bool:
        return name in self.names or not name.isidentifier()


@dataclass(frozen=True, eq=False, repr=False)
class _Definition:
    """A nested function. It stands in the outer syntax tree as a constant."""

    source: Source
    live_ranges: LiveRanges
    signature: inspect.Signature

    def __repr__(self) -> str:
        return self.source.tree.name


@dataclass(frozen=True, eq=False)
class Closure:
    definition: _Definition
    frame: Frame


class WithClosures(Lowering):
    """A nested function is inlined wherever it is called, like any other helper."""

    @classmethod
    def prepared(cls, source: Source) -> tuple[Source, LiveRanges]:
        return source, _prepare(source)[0]

    def known(self, value: Any, stem: str = "table") -> Value:
        if isinstance(value, _Definition):
            return Static(Closure(value, self.frame))
        return super().known(value, stem)

    def variable(self, node: ast.Name) -> Value | None:
        found, frame = super().variable(node), self.frame.enclosing
        while found is None and frame:
            if (live_range := frame.live_ranges.shared.get(node.id)) is not None:
                if live_range in frame.bound:
                    return frame.bound[live_range]
                if live_range not in frame.names:
                    raise self.source.at(node).refuse(
                        f"`{node.id}` is read before it is set",
                        "Give it a value before this function is used.",
                    )
                self._frames.append(frame)
                found = self._slot(live_range, node.id)
                self._frames.pop()
            frame = frame.enclosing
        return found

    def call(self, call: Call) -> Value:
        function, args, named, _, _ = call
        if not isinstance(function, Closure):
            return super().call(call)
        self.loaded = call.pending
        nested = function.definition
        return self.expand(
            nested.source, nested.live_ranges, nested.signature, args, named, function.frame
        )


def parameter_count(function: Any) -> int | None:
    """How many arguments a closure or Python function needs, or None if it is neither."""
    if isinstance(function, Closure):
        return len(function.definition.signature.parameters)
    plain = python_function(function)
    return plain and plain.__code__.co_argcount - len(plain.__defaults__ or ())


def _prepare(source: Source) -> tuple[LiveRanges, frozenset[str]]:
    """Replace the nested functions by constants. Also returns the names that they read outside."""
    replacer = _Replacer(source)
    source.tree.body = [replacer.visit(statement) for statement in source.tree.body]
    live_ranges = LiveRanges(source.tree.body)
    for name in replacer.free:
        live_ranges.share(name, name in _parameters(source.tree))
    return live_ranges, frozenset(replacer.free)


def _parameters(tree: ast.FunctionDef) -> list[str]:
    return [each.arg for each in (*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs)]


class _Replacer(ast.NodeTransformer):
    def __init__(self, outer: Source) -> None:
        self._outer = outer
        self.free: set[str] = set()

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        return self._constant(as_definition(node))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        assignment = ast.Assign([ast.Name(node.name, ast.Store())], self._constant(node))
        return ast.fix_missing_locations(ast.copy_location(assignment, node))

    def _constant(self, tree: ast.FunctionDef) -> ast.expr:
        given = tree.args
        if tree.decorator_list or given.defaults or given.kwonlyargs or given.vararg or given.kwarg:
            raise self._outer.at(tree).refuse(
                "a nested function has a decorator, a default or a starred parameter",
                "Give it plain parameters. It can read the outer function's variables.",
            )
        live_ranges, free = _prepare(Source(self._outer.function, tree))
        mentions = [
            node for part in tree.body for node in ast.walk(part) if isinstance(node, ast.Name)
        ]
        own = {node.id for node in mentions if isinstance(node.ctx, ast.Store)}
        own.update(_parameters(tree))
        free = (free | {node.id for node in mentions}) - own
        self.free |= free
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in _parameters(tree)])
        source = _NestedSource(self._outer.function, tree, frozenset(own))
        definition: Any = _Definition(source, live_ranges, signature)
        return ast.copy_location(ast.Constant(definition), tree)
