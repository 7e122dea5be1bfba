"""A Python function's syntax tree, and the globals and closure cells that it reads."""

import __future__

import ast
import builtins
import copy
import dis
import inspect
import linecache
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

from phasefit.translate.ir import Location

MISSING: Any = object()
_METHODS = MethodType | BuiltinMethodType  # Each look-up makes a new object of these.
_NAMING = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD", "LOAD_FAST", "STORE_FAST")


@dataclass(frozen=True, eq=False)
class Source:
    function: FunctionType
    tree: ast.FunctionDef

    def at(self, node: ast.AST) -> Location:
        return Location(self.function.__code__.co_filename, getattr(node, "lineno", 0))

    def is_local(self, name: str) -> bool:
        """Names that are no identifiers are those of variables that the translator has added."""
        code = self.function.__code__
        return name in code.co_varnames or name in code.co_cellvars or not name.isidentifier()

    def outer(self, name: str) -> Any:
        """What a name that is not local means at this moment, or MISSING."""
        code = self.function.__code__
        if name in code.co_freevars and self.function.__closure__:
            try:
                return self.function.__closure__[code.co_freevars.index(name)].cell_contents
            except ValueError:
                return MISSING
        return self.function.__globals__.get(name, vars(builtins).get(name, MISSING))


class Capture(ABC):
    """A value from outside the function, which a translation has taken as a constant."""

    @abstractmethod
    def is_current(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Outer(Capture):
    """A global or a closure's variable, such as `LIMIT` or `config.limit`, as it was compiled."""

    source: Source
    path: tuple[str, ...]
    value: Any

    def is_current(self) -> bool:
        value = self.source.outer(self.path[0])
        for attribute in self.path[1:]:
            value = getattr(value, attribute, MISSING)
        return value is self.value or _is_equal(value, self.value)


@dataclass(frozen=True, eq=False)
class Member(Capture):
    """A part of an object, as it was compiled. `read(owner, key)` gives its present value."""

    read: Callable[[Any, Any], Any]
    owner: Any
    key: Any
    value: Any

    def is_current(self) -> bool:
        try:
            value = self.read(self.owner, self.key)
        except (AttributeError, LookupError):
            return False
        return value is self.value or _is_equal(value, self.value)


def _is_equal(one: Any, other: Any) -> bool:
    """Whether two objects translate alike, though they are not the same object."""
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple | list):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(a is b or _is_equal(a, b) for a, b in pairs)
    return isinstance(one, int | float | complex | str | _METHODS) and one == other


def python_function(candidate: Any) -> FunctionType | None:
    """The plain function behind a callable, seeing through `numba.njit` and the like."""
    candidate = getattr(candidate, "py_func", candidate)
    return candidate if isinstance(candidate, FunctionType) else None


def parse(function: FunctionType) -> Source:
    """The function, ready for translation."""
    return Source(function, respelt(definition_of(function)))


def respelt(tree: ast.FunctionDef) -> ast.FunctionDef:
    return _ShortCircuitUpdates().visit(tree)


def definition_of(function: FunctionType) -> ast.FunctionDef:
    """The function as it is written."""
    code = function.__code__
    where = Location(code.co_filename, code.co_firstlineno)
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if not lines:
        raise where.refuse(
            f"the source of `{function.__name__}` cannot be read",
            "Define it in a file or a notebook cell, not with exec, `python -c` or at the prompt.",
        )
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise where.refuse("generators and coroutines are not translated", "Use a plain function.")
    found = _definitions(lines, function)
    if len(found) != 1 or _was_edited(found[0], code):
        raise where.refuse(
            f"the source on this line is not that of `{function.__name__}` alone",
            "If the file has been edited, import it again. Give each lambda its own line.",
        )
    return found[0]


def as_definition(node: ast.Lambda) -> ast.FunctionDef:
    body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node)]
    definition: Any = ast.FunctionDef
    return ast.copy_location(definition("<lambda>", node.args, body, []), node)


def _was_edited(tree: ast.FunctionDef, code: CodeType) -> bool:
    """Whether the file's code is no longer that of the function that was imported."""
    if any(isinstance(node, ast.Assert | ast.Nonlocal) for node in ast.walk(tree)):
        return False  # pytest rewrites the one, and the other does not compile on its own.
    flags = code.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.Module([tree], []), code.co_filename, "exec", flags, dont_inherit=True)
    fresh = [part for part in module.co_consts if isinstance(part, CodeType)][-1]
    return _steps(fresh) != _steps(code)


def _steps(code: CodeType) -> list[Any]:
    """The operators, numbers and names in order, which do not depend on the enclosing scope."""
    steps: list[Any] = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            steps.append(_steps(step.argval))
        elif step.opname in ("BINARY_OP", "COMPARE_OP") or step.opname.startswith("UNARY"):
            steps.append((step.opname, step.argrepr))
        elif step.opname == "LOAD_CONST" and isinstance(step.argval, int | float | complex):
            steps.append(step.argrepr)
        elif step.opname == "LOAD_FAST" and step.argval in code.co_freevars:
            continue  # From Python 3.13 on, this hands a cell to a nested function.
        elif step.opname in _NAMING and "__" not in step.argval:  # Classes rename `__private`.
            steps.append(step.argval)
    return steps


def _definitions(lines: list[str], function: FunctionType) -> list[ast.FunctionDef]:
    code = function.__code__
    try:
        # A lambda may start in the middle of a statement, so only its whole file parses.
        start = 0 if code.co_name == "<lambda>" else code.co_firstlineno - 1
        text = "".join(inspect.getblock(lines[start:]) if start else lines)
        indented = text[:1] in " \t"
        tree = ast.parse("if True:\n" * indented + text)
    except SyntaxError:
        return []
    found = []
    for node in ast.walk(ast.increment_lineno(tree, start - indented)):
        if isinstance(node, ast.Lambda):
            node = as_definition(node)
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
            if first == code.co_firstlineno:
                found.append(node)
    return found


class _ShortCircuitUpdates(ast.NodeTransformer):
    """Respell `a = a and b` as `if a: a = b`, the form that conditional updates all share."""

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match node:
            case ast.Assign([target], ast.BoolOp(op, [first, *rest])):
                calls = any(isinstance(part, ast.Call) for part in ast.walk(first))
                if calls or ast.unparse(target) != ast.unparse(first):
                    return node
                test = first if isinstance(op, ast.And) else ast.UnaryOp(ast.Not(), first)
                update = copy.copy(node)
                update.value = rest[0] if len(rest) == 1 else ast.BoolOp(op, rest)
                branch = ast.copy_location(ast.If(test, [update], []), node)
                return ast.fix_missing_locations(branch)
        return node
