"""Cuts a function into its outermost `for` loops, which are translated, and the rest.

The rest runs as the Python that it is, so it may allocate, validate and normalise as it likes.
"""

import ast
import copy
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from phasefit.translate.source import Source, parse
from phasefit.translate.webs import Webs

RESERVED = ("device", "target", "comm", "options")

# Names that no Python source can spell.
RUNNER, RANGE, _ROW = ".runner", ".range", ".row"
ALLOCATORS = ("empty", "zeros", "ones", "full", "empty_like", "zeros_like", "ones_like")


@dataclass(frozen=True, eq=False)
class Site:
    """One loop."""

    source: Source  # The loop alone, and then a read of each variable that outlives it.
    inputs: tuple[str, ...]  # The function's variables that it may read.
    carried: tuple[str, ...]  # Those of them that it also assigns.
    first_reads: dict[str, ast.Name]  # Where each input's value on entry may be read.
    scratch: frozenset[str]  # Arrays that were made for this loop, and that nothing else sees.
    spelling: dict[str, str]  # Of the arrays that its `for` names only by an expression.


class Outline(ast.NodeTransformer):
    """`host` is the function with `RUNNER.run(site, rows, locals)` in place of each loop."""

    def __init__(self, function: FunctionType) -> None:
        self.source = parse(function)
        tree = self.source.tree
        for argument in ast.walk(tree.args):
            if isinstance(argument, ast.arg) and argument.arg in RESERVED:
                raise self.source.at(argument).refuse(
                    f"the parameter `{argument.arg}` has a name that belongs to the call",
                    f"Rename it: {', '.join(RESERVED)} are reserved.",
                )
        self.sites: list[Site] = []
        self._webs = Webs(tree.body)
        self._fresh = {
            node.targets[0]
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign) and len(node.targets) == 1
            if callee(node.value) in ALLOCATORS
        }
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
        if not self.sites:
            raise self.source.at(tree).refuse(
                f"`{function.__name__}` has no `for` loop",
                "Write `for i in range(n):` over the rows.",
            )
        self._code = self._compile(tree)

    def host(self) -> FunctionType:
        plain = self.source.function
        cells = dict(zip(plain.__code__.co_freevars, plain.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in self._code.co_freevars)
        host = FunctionType(self._code, plain.__globals__, None, plain.__defaults__, closure)
        host.__kwdefaults__, host.__qualname__ = plain.__kwdefaults__, plain.__qualname__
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

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.AST:
        raise self.source.at(node).refuse(
            f"`{ast.unparse(node)}` lets the loop change outside variables", "Return them instead."
        )

    visit_Nonlocal = visit_Global

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        self._refuse_early_exits(node)
        inside = {part for step in (node.target, *node.body) for part in ast.walk(step)}
        outliving = {
            read.id
            for read, sources in self._webs.sources.items()
            if read not in inside and not inside.isdisjoint(sources)
        }
        escaping = {self._webs.of(read) for read in self._webs.sources if read not in inside}
        scratch = frozenset(
            read.id
            for read, sources in self._webs.sources.items()
            if read in inside and sources <= self._fresh and self._webs.of(read) not in escaping
        )
        sequences: dict[str, ast.expr] = {}
        loop, rows = self._over_rows(node, sequences)
        tree = copy.copy(self.source.tree)
        tree.body = [loop, *(ast.Expr(_name(name)) for name in sorted(outliving))]
        ast.fix_missing_locations(ast.copy_location(tree, node))
        webs = Webs(tree.body)
        reads = webs.read_on_entry()
        inputs = [n for n in reads if self.source.is_local(n) and n != RANGE]
        carried = [name for name in inputs if webs.assignments(name)]
        spelling = {name: ast.unparse(value) for name, value in sequences.items()}
        source = Source(self.source.function, tree)
        self.sites.append(Site(source, tuple(inputs), tuple(carried), reads, scratch, spelling))
        call = _runner("run", ast.Constant(len(self.sites) - 1), rows, _runner("locals"))
        results = ast.Tuple([ast.Name(name, ast.Store()) for name in carried], ast.Store())
        steps = [ast.Assign([ast.Name(n, ast.Store())], value) for n, value in sequences.items()]
        return [ast.copy_location(step, node) for step in (*steps, ast.Assign([results], call))]

    def _over_rows(self, node: ast.For, sequences: dict[str, ast.expr]) -> tuple[ast.For, ast.expr]:
        """The loop as one over a range, and what the host evaluates to get that range."""
        loop = copy.copy(node)
        loop.iter = ast.Call(_name(RANGE), [ast.Constant(0)], [])
        if isinstance(node.iter, ast.Call) and callee(node.iter) in ("range", "prange"):
            return loop, node.iter
        arrays: list[ast.expr] = []

        def item(iterable: ast.expr) -> ast.expr:
            match iterable:
                case ast.Call(ast.Name("enumerate"), [inner], []):
                    return ast.Tuple([_name(_ROW), item(inner)], ast.Load())
                case ast.Call(ast.Name("zip"), parts, []):
                    return ast.Tuple([item(part) for part in parts], ast.Load())
                case ast.Name(name):
                    pass
                case _:
                    name = f".sequence{len(self.sites)}_{len(sequences)}"
                    sequences[name] = iterable
            arrays.append(_name(name))
            return ast.Subscript(_name(name), _name(_ROW), ast.Load())

        loop.target = ast.Name(_ROW, ast.Store())
        loop.body = [
            ast.copy_location(ast.Assign([node.target], item(node.iter)), node),
            *node.body,
        ]
        return loop, _runner("shortest", *arrays)

    def _refuse_early_exits(self, loop: ast.For) -> None:
        inner = [n for n in ast.walk(loop) if isinstance(n, ast.For | ast.While) and n is not loop]
        nested = {part for each in inner for part in ast.walk(each)}
        for node in ast.walk(loop):
            if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and node not in nested):
                raise self.source.at(node).refuse(
                    f"`{type(node).__name__.lower()}` makes iterations depend on earlier ones",
                    "Let every iteration run: skip rows with `continue`, or take a minimum of `i`.",
                )


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _runner(method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(_name(RUNNER), method, ast.Load()), list(args), [])


def callee(node: ast.expr) -> str | None:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return None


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
