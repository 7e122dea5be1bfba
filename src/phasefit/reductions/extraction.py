"""Cuts a function into its outermost `for` loops, which are translated, and the rest.

The rest runs as the Python that it is, so it may allocate, validate and normalise as it likes. So
does a loop that cannot run in parallel, such as one over time steps, if it has loops inside it:
then those are the outermost.
"""

import ast
import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from phasefit.errors import TranslationError
from phasefit.reductions.iterables import ROW, Iterable, callee, load
from phasefit.translate import ir
from phasefit.translate.live_ranges import LiveRanges
from phasefit.translate.source import Source, definition_of, respelt

RESERVED = ("device", "target", "comm", "options")

# Names that no Python source can spell.
RUNNER, RANGE, _RESULTS = ".runner", ".range", ".results"
ALLOCATORS = ("empty", "zeros", "ones", "full", "empty_like", "zeros_like", "ones_like")

# A loop over a literal range no longer than this is part of a row's work, and never has rows.
_SHORT_LITERAL = 16


@dataclass(frozen=True, eq=False)
class SourceLoop:
    """One loop."""

    source: Source  # The loop alone, and then a read of each variable that outlives it.
    where: ir.Location
    iterable: Iterable
    inputs: tuple[str, ...]  # The function's variables that it may read.
    carried: tuple[str, ...]  # Those of them that it also assigns.
    first_reads: dict[str, ast.Name]  # Where each input's value on entry may be read.
    scratch: frozenset[str]  # Arrays that were made for this loop, and that nothing else sees.
    user_names: dict[str, str]  # Of the arrays that its `for` names only by an expression.
    changing: frozenset[str]  # The variables that the loops around it assign.
    outer: "SourceLoop | None"  # The loop that Python must be running for this one to be reached.
    has_inner_loops: bool
    counts_steps: bool  # Its target is a number that indexes nothing.
    is_first: bool  # No other loop comes before it, or after it.
    is_last: bool
    refusal: TranslationError | None  # Why no arguments could make it parallel.

    def in_users_words(self, message: str) -> str:
        """A message with the user's own expressions in place of the names that were made up."""
        for name in sorted(self.user_names, reverse=True):
            message = message.replace(name, self.user_names[name])
        return message.replace(f"[{ROW}]", "[...]")

    def require_translatable(self, variables: Mapping[str, Any]) -> None:
        if self.refusal:
            raise copy.copy(self.refusal)
        for name in self.carried:
            if name not in variables:
                raise self.source.at(self.first_reads[name]).refuse(
                    f"`{name}` may be read here with a value that an earlier iteration left",
                    "Set it in every iteration before it is used; to accumulate it, set it "
                    "before the loop.",
                )


class LoopExtractor(ast.NodeTransformer):
    """`host` is the function with `RUNNER.run(site, locals())` in place of each loop."""

    def __init__(self, function: FunctionType) -> None:
        tree = definition_of(function)
        self.source = Source(function, tree)
        for argument in ast.walk(tree.args):
            if isinstance(argument, ast.arg) and argument.arg in RESERVED:
                raise self.source.at(argument).refuse(
                    f"the parameter `{argument.arg}` has a name that belongs to the call",
                    f"Rename it: {', '.join(RESERVED)} are reserved.",
                )
        self.source_loops: list[SourceLoop] = []
        self._live_ranges, nodes = LiveRanges(tree.body), list(ast.walk(tree))
        self._fresh = {
            name
            for node in nodes
            if isinstance(node, ast.Assign) and len(node.targets) == 1
            for name, value in _pairs(node.targets[0], node.value)
            if callee(value) in ALLOCATORS
        }
        self._in_place = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
        self._outside = [node for node in nodes if isinstance(node, ast.Global | ast.Nonlocal)]
        self._spans = [(node.lineno, node.end_lineno or 0) for node in _loops(tree.body)]
        self._outer: SourceLoop | None = None
        self._changing: frozenset[str] = frozenset()
        # The names whose contents the function may have changed by the start of its last loop.
        self.touched: set[str] = set()
        before: set[str] = set()
        for statement in tree.body:
            if any(isinstance(node, ast.For) for node in ast.walk(statement)):
                self.touched = before | (
                    set() if isinstance(statement, ast.For) else _used_whole(statement)
                )
            before |= _used_whole(statement)
        self.generic_visit(tree)
        if not self.source_loops:
            raise self.source.at(tree).refuse(
                f"`{function.__name__}` has no `for` loop",
                "Write `for i in range(n):` over the rows.",
            )
        self._code = self._compile(tree)

    def host(self) -> FunctionType:
        plain = self.source.function
        cells = dict(zip(plain.__code__.co_freevars, plain.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in self._code.co_freevars)
        host = FunctionType(self._code, plain.__globals__, None, None, closure)
        host.__qualname__ = plain.__qualname__
        return host

    def _compile(self, tree: ast.FunctionDef) -> CodeType:
        code = self.source.function.__code__
        tree.decorator_list = []
        tree.args.posonlyargs.insert(0, ast.arg(RUNNER))
        # An enclosing function makes the closure's variables free in this one, as they were.
        module: Any = ast.parse(f"def enclosing({', '.join(code.co_freevars)}): pass")
        module.body[0].body = [ast.Global([tree.name])] * (tree.name not in code.co_freevars) + [
            tree
        ]
        found = compile(ast.fix_missing_locations(module), code.co_filename, "exec")
        for name in ("enclosing", tree.name):
            found = [c for c in found.co_consts if getattr(c, "co_name", None) == name][-1]
        return found

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        changing, self._changing = self._changing, self._changing | _assigned([node])
        self.generic_visit(node)
        self._changing = changing
        return node

    def visit_For(self, node: ast.For) -> Any:
        if self._outer and _is_short(node):
            return self.generic_visit(node)
        number, source_loop = len(self.source_loops), self._source_loop(node)
        if source_loop.refusal and not source_loop.has_inner_loops and not source_loop.outer:
            raise source_loop.refusal
        self.source_loops.append(source_loop)
        iterable = source_loop.iterable
        steps: list[ast.stmt] = [_assignment(name, part) for name, part in iterable.parts.items()]
        call = _runner("run", ast.Constant(number), _runner("locals"))
        steps.append(_assignment(_RESULTS, call))
        results = ast.Tuple(
            [ast.Name(name, ast.Store()) for name in source_loop.carried], ast.Store()
        )
        parallel: list[ast.stmt] = [ast.Assign([results], load(_RESULTS))]
        if (counter := _counter(node, iterable)) and iterable.range:
            last = ast.Subscript(
                load(iterable.range), ast.Constant(iterable.backwards - 1), ast.Load()
            )
            parallel.append(ast.If(load(iterable.range), [_assignment(counter, last)], []))
        sequential = copy.copy(node)
        sequential.iter, sequential.body, sequential.orelse = iterable.tree, [ast.Pass()], []
        if source_loop.has_inner_loops:
            around = self._outer, self._changing
            self._outer, self._changing = source_loop, self._changing | _assigned([node])
            sequential.body = self._visit_all(node.body)
            self._outer, self._changing = around
        sequential.orelse = self._visit_all(node.orelse)
        left_to_python = ast.Compare(load(_RESULTS), [ast.Is()], [ast.Constant(None)])
        steps.append(ast.If(left_to_python, [sequential], parallel + sequential.orelse))
        return [ast.copy_location(step, node) for step in steps]

    def _visit_all(self, body: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(list(body), [])
        self.generic_visit(holder)
        return holder.body

    def _source_loop(self, node: ast.For) -> SourceLoop:
        iterable = Iterable(node, self.source, f".sequence{len(self.source_loops)}")
        inside = {part for step in (node.target, *node.body) for part in ast.walk(step)}
        outliving = {
            read.id
            for read, sources in self._live_ranges.sources.items()
            if read not in inside and not inside.isdisjoint(sources)
        }
        # A nested function may read a variable at any time.
        outliving |= _assigned(node.body) & self._closed_over(inside)
        outliving -= {_counter(node, iterable)}
        loop, tree = copy.copy(node), copy.copy(self.source.tree)
        loop.iter, loop.orelse = ast.Call(load(RANGE), [ast.Constant(0)], []), []
        if not iterable.range:
            first = ast.copy_location(ast.Assign([node.target], iterable.item()), node)
            loop.target, loop.body = ast.Name(ROW, ast.Store()), [first, *node.body]
        tree.body = [loop, *(ast.Expr(load(name)) for name in sorted(outliving))]
        tree = respelt(copy.deepcopy(ast.fix_missing_locations(ast.copy_location(tree, node))))
        live_ranges = LiveRanges(tree.body)
        reads = live_ranges.read_on_entry()
        inputs = [name for name in reads if self.source.is_local(name) and name != RANGE]
        return SourceLoop(
            source=Source(self.source.function, tree),
            where=self.source.at(node),
            iterable=iterable,
            inputs=tuple(inputs),
            carried=tuple(name for name in inputs if live_ranges.assignments(name)),
            first_reads=reads,
            scratch=self._scratch(inside),
            user_names={name: ast.unparse(part) for name, part in iterable.parts.items()},
            changing=self._changing,
            outer=self._outer,
            has_inner_loops=not all(map(_is_short, _loops(node.body))),
            counts_steps=bool(iterable.range)
            and _assigned([node.target]).isdisjoint(_indices(node)),
            is_first=all(end >= node.lineno for _, end in self._spans),
            is_last=all(start <= (node.end_lineno or 0) for start, _ in self._spans),
            refusal=next(self._refusals(node), None),
        )

    def _closed_over(self, inside: set[ast.AST]) -> set[str]:
        nested = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
        functions = [
            n for step in self.source.tree.body for n in ast.walk(step) if isinstance(n, nested)
        ]
        names = {
            getattr(n, "id", "") for each in functions if each not in inside for n in ast.walk(each)
        }
        return names & {*self.source.function.__code__.co_cellvars}

    def _scratch(self, inside: set[ast.AST]) -> frozenset[str]:
        live_ranges = self._live_ranges
        escaping = {live_ranges.of(read) for read in live_ranges.sources if read not in inside}
        return frozenset(
            read.id
            for read in inside & live_ranges.sources.keys()
            if isinstance(read, ast.Name)
            and live_ranges.of(read) not in {*escaping, live_ranges.of(read.id)}
            if set(live_ranges.assignments(read)) <= self._fresh | self._in_place
        ) - self._closed_over(inside)

    def _refusals(self, loop: ast.For) -> Iterator[TranslationError]:
        for declaration in self._outside:
            if not _assigned([loop]).isdisjoint(declaration.names):
                yield self.source.at(declaration).refuse(
                    f"`{ast.unparse(declaration)}` lets the loop change outside variables",
                    "Return them instead.",
                )
        parts = [node for step in loop.body for node in ast.walk(step)]
        inner = [node for node in parts if isinstance(node, ast.For | ast.While)]
        nested = {part for each in inner for part in ast.walk(each)}
        for node in parts:
            if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and node not in nested):
                yield self.source.at(node).refuse(
                    f"`{type(node).__name__.lower()}` makes iterations depend on earlier ones",
                    "Let every iteration run: skip rows with `continue`, or take a minimum of `i`.",
                )


def _loops(body: Sequence[ast.AST]) -> Iterator[ast.For]:
    """The `for` loops at any depth, other than those of nested functions."""
    for node in body:
        if isinstance(node, ast.For):
            yield node
        if not isinstance(node, ast.FunctionDef):
            yield from _loops(list(ast.iter_child_nodes(node)))


def _pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """What an assignment gives to each of its targets."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        yield from zip(target.elts, value.elts, strict=False)
    else:
        yield target, value


def _is_short(loop: ast.For) -> bool:
    match loop.iter:
        case ast.Tuple() | ast.List():
            return True
        case ast.Call(ast.Name("range"), args):
            ends = [getattr(getattr(arg, "operand", arg), "value", None) for arg in args]
            return all(isinstance(end, int) and end <= _SHORT_LITERAL for end in ends)
    return False


def _counter(loop: ast.For, iterable: Iterable) -> str | None:
    """The loop's target, if its last value is the range's."""
    name = getattr(loop.target, "id", None)
    return name if iterable.range and name not in _assigned(loop.body) else None


def _assigned(body: Sequence[ast.AST]) -> set[str]:
    names = (node for step in body for node in ast.walk(step) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _indices(loop: ast.For) -> set[str]:
    """The names that occur in subscripts."""
    selectors = (node.slice for node in ast.walk(loop) if isinstance(node, ast.Subscript))
    return {getattr(node, "id", "") for each in selectors for node in ast.walk(each)}


def _assignment(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _runner(method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(load(RUNNER), method, ast.Load()), list(args), [])


def _used_whole(node: ast.AST) -> set[str]:
    """The names that code uses for more than their shape or type."""
    match node:
        case ast.Attribute(ast.Name(), "shape" | "size" | "ndim" | "dtype"):
            return set()
        case ast.Call(ast.Name("len"), [ast.Name()]):
            return set()
        case ast.Name(name):
            return {name}
    return set().union(*map(_used_whole, ast.iter_child_nodes(node)))
