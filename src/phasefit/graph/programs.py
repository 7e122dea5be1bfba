"""`graph.program`: makes a driver callable, and translates it for each set of argument types.

A call goes through `Program.bind`, which turns vertex ids into positions and describes each
argument by an `Argument`. Those descriptions are the key of a `Variant`, which holds the translated
code and is made on first use. `engine` then runs it.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, overload

import numpy as np

from phasefit.errors import InputError, TranslationError
from phasefit.graph import engine
from phasefit.graph.operators import EdgeArray, Vertex, VertexArray, Vertices
from phasefit.graph.operators.nodes import Storage
from phasefit.graph.operators.translation import (
    CONSTANT,
    VERTEX,
    Argument,
    Options,
    Translation,
    translate,
)
from phasefit.graph.schedule.traits import Traits, traits_of
from phasefit.graph.serial.run import SerialProgram
from phasefit.graph.storage import Graph
from phasefit.translate.arithmetic import is_supported
from phasefit.translate.ir import FLOAT, INT
from phasefit.translate.source import python_function

_ROLES: dict[Any, str] = {Vertex: VERTEX, Vertices: "vertices", float: "real"}
_ROLES |= {VertexArray: "vertex array", EdgeArray: "edge array"}
_ROLES_BY_NAME = {"source": VERTEX, "target": VERTEX, "sources": "vertices", "targets": "vertices"}
_RESERVED_PARAMETERS = ("device", "schedule", "keep_on_device")

_A_VERTEX, _AN_INTEGER, _A_REAL = (
    Argument(VERTEX),
    Argument("number", INT),
    Argument("number", FLOAT),
)
_COMMON_CONSTANTS = {value: Argument(CONSTANT, value) for value in (None, False, True)}
_SOME_VERTICES = Argument("array", Storage(np.dtype(np.int32), (None,), "vertices"))

Methods = Mapping[str, tuple[Callable[..., Any], Options]]


class Variant:
    """A program specialised for one set of argument types, with a translation for each method."""

    def __init__(
        self, name: str, methods: Mapping[str, Translation], parameters: list[str]
    ) -> None:
        self.methods, self.traits, self._parameters = methods, traits_of(name, methods), parameters
        code = next(iter(methods.values()))
        # The parameters that are lists of sources, with a search from each.
        self.searched = [
            each for each, array in code.parameters.items() if array in code.source_lists
        ]
        without_incoming = (method for method, each in methods.items() if not each.needs_incoming)
        self.method_without_incoming = next(without_incoming, None)

    @functools.cached_property
    def serial(self) -> SerialProgram:
        """The program as one single-threaded function, for small graphs."""
        method = self.method_without_incoming or next(iter(self.methods))
        return SerialProgram(self.methods[method], self._parameters)


class Program:
    """A graph algorithm written in the operators. `graph.program` makes one.

    `methods` are drivers with the same parameters and the same answer, among which a schedule
    chooses. Most programs have one, named "".
    """

    def __init__(self, name: str, methods: Methods) -> None:
        self.name, self._methods = name, methods
        driver, _ = next(iter(methods.values()))
        _, *parameters = inspect.signature(driver, eval_str=True).parameters.values()
        self._signature = inspect.Signature(parameters)
        self.roles = {parameter.name: _role(parameter) for parameter in parameters}
        self._defaults = {each.name: each.default for each in parameters}
        self._required = {each.name for each in parameters if each.default is each.empty}
        are_plain = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
        self._positional_count = len(parameters) if are_plain else -1
        # A user's globals may change between calls. Those of our own algorithms never do.
        self._checks_globals = not driver.__module__.startswith("phasefit.graph.algorithms.")
        self._variants: dict[tuple[Argument, ...], Variant] = {}
        for parameter in parameters:
            starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if starred or parameter.name in _RESERVED_PARAMETERS:
                raise InputError(f"{name}: a program cannot have the parameter `{parameter}`")

    def __call__(self, graph: Graph, /, *args: Any, **named: Any) -> Any:
        """Run it. Beside its own arguments it takes `device`, `schedule` and `keep_on_device`."""
        return engine.call(self, graph, *args, **named)

    def __repr__(self) -> str:
        return f"<graph program {self.name}{self._signature}>"

    @property
    def traits(self) -> Traits:
        return self.usual_variant().traits

    def usual_variant(self) -> Variant:
        """Return the variant for the default arguments and the annotations.

        If that cannot be translated, it returns the variant that was made last.
        """
        try:
            examples = map(
                _example_argument, self._signature.parameters.values(), self.roles.values()
            )
            return self._variant(tuple(examples))
        except TranslationError:
            if not self._variants:
                raise
            return next(reversed(self._variants.values()))

    def bind(
        self, graph: Graph, args: Sequence[Any], named: Mapping[str, Any]
    ) -> tuple[Variant, dict[str, Any]]:
        """Return a call's variant, and its arguments by name with ids turned into vertices."""
        if named or len(args) != self._positional_count:
            args = self._in_order(args, named)
        kinds, values = [], {}
        for (name, role), value in zip(self.roles.items(), args):  # noqa: B905 (it is slower)
            if role == VERTEX:
                kind, values[name] = _A_VERTEX, graph.index_of(value)
            else:
                kind, values[name] = _convert_argument(graph, name, role, value)
            kinds.append(kind)
        found = self._variants.get(key := tuple(kinds))
        return self._variant(key) if found is None or self._checks_globals else found, values

    def _in_order(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """Return every parameter's value, in order. Only unusual calls need the slow `inspect`."""
        given = dict(zip(self._defaults, args, strict=False), **named)
        if self._positional_count >= 0 and len(given) == len(args) + len(named):
            values = self._defaults | given
            if len(values) == len(self._defaults) and given.keys() >= self._required:
                return list(values.values())
        try:
            bound = self._signature.bind(*args, **named)
        except TypeError as error:
            raise InputError(f"{self.name}{self._signature}: {error}") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def from_sources(self, sources: Iterable[Any]) -> dict[str, Any]:
        """Return keyword arguments that give these ids to its vertex parameters, in order."""
        if isinstance(sources, str) or not isinstance(sources, Iterable):
            raise InputError(f"sources must be a list of vertex ids, such as [{sources!r}]")
        left, arguments = list(sources), {}
        for name, role in self.roles.items():
            if role == VERTEX and left:
                arguments[name] = left.pop(0)
            elif role == "vertices":
                arguments[name], left = left, []
        if left:
            raise InputError(f"{self.name} has no parameter for the source {left[0]!r}")
        return arguments

    def _variant(self, kinds: tuple[Argument, ...]) -> Variant:
        found = self._variants.get(kinds)
        if found is None or not all(each.is_current() for each in found.methods.values()):
            arguments = dict(zip(self.roles, kinds, strict=True))
            methods = {
                method: translate(self.name, driver, arguments, options)  # type: ignore[arg-type]
                for method, (driver, options) in self._methods.items()
            }
            found = self._variants[kinds] = Variant(self.name, methods, list(self.roles))
        return found


@overload
def program(driver: Callable[..., Any], /) -> Program: ...
@overload
def program(
    *, name: str | None = None, checked: bool = True, undirected: bool = False
) -> Callable[[Callable[..., Any]], Program]: ...
def program(
    driver: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    checked: bool = True,
    undirected: bool = False,
) -> Any:
    """Turn a driver into a `Program`. A driver is a function of `g` and its own parameters.

    With `checked=False`, indices are not checked. With `undirected=True`, the program sees a
    directed graph with each edge in both directions and no weights. docs/operators.md says what a
    driver may do.
    """
    if driver is None:
        return functools.partial(program, name=name, checked=checked, undirected=undirected)
    plain = python_function(driver)
    if plain is None or not plain.__code__.co_argcount:
        raise InputError(f"a driver is a Python function that takes `g` first, and not {driver!r}")
    made = Program(name or plain.__name__, {"": (plain, Options(checked, undirected))})
    made.__doc__ = plain.__doc__
    return made


def _role(parameter: inspect.Parameter) -> str:
    """Return what a parameter holds, judged by its annotation, its default or its name."""
    for annotation, role in _ROLES.items():
        if parameter.annotation in (annotation, annotation | None):
            return role
    if isinstance(parameter.default, float):
        return "real"
    return _ROLES_BY_NAME.get(parameter.name, "")


def _example_argument(parameter: inspect.Parameter, role: str) -> Argument:
    """Return a likely argument for a parameter, with which to compile before any call."""
    if role in (VERTEX, "vertices"):
        return _A_VERTEX if role == VERTEX else _SOME_VERTICES
    value = parameter.default
    if value is parameter.empty:
        is_array = role.endswith("array") or parameter.annotation is np.ndarray
        value = np.zeros(1) if is_array else False if parameter.annotation is bool else 0
    return _convert_value(parameter.name, role, value)[0]


def _convert_argument(graph: Graph, name: str, role: str, value: Any) -> tuple[Argument, Any]:
    """Return an argument's description and its value as a run takes it. Ids become positions."""
    if role == "vertices":
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise InputError(f"{name} must be a list of vertex ids, such as [{value!r}]")
        if value is graph.ids:
            return _SOME_VERTICES, np.arange(graph.num_vertices, dtype=np.int32)
        return _SOME_VERTICES, np.array([graph.index_of(each) for each in value], np.int32)
    return _convert_value(name, role, value)


def _convert_value(name: str, role: str, value: Any) -> tuple[Argument, Any]:
    """As `_convert_argument`, for a constant, a number or an array."""
    if value is None or type(value) is bool:
        return _COMMON_CONSTANTS[value], value
    if isinstance(value, (str, type, np.dtype)):
        return Argument(CONSTANT, value), value
    if isinstance(value, np.bool_):
        return _COMMON_CONSTANTS[bool(value)], value
    if isinstance(value, (int, float, Real)) and not role.endswith("array"):
        if role == "real" or not isinstance(value, (int, Integral)):
            return _A_REAL, float(value)
        if -(2**63) <= int(value) < 2**63:
            return _AN_INTEGER, int(value)
    array = np.asarray(value)
    if not (array.ndim and is_supported(array.dtype)):
        raise InputError(f"{name} must be a 64-bit number or an array of numbers, not {value!r}")
    array = np.ascontiguousarray(array)
    if not role.endswith("array"):
        return Argument("array", Storage(array.dtype, (None,) * array.ndim, "table")), array
    if array.ndim > 2 or 0 in array.shape[1:]:
        raise InputError(f"{name} must have one or two dimensions, not the shape {array.shape}")
    scope, width = role.split()[0], array.shape[1] if array.ndim == 2 else 1
    shape = (None, *array.shape[1:]) if scope == "vertex" else (None,)
    return Argument("array", Storage(array.dtype, shape, scope, width)), array
