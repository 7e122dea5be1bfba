"""The registry of algorithms: how to run each one, check it, count its work and label it.

The config, the rules, the command line and the figures all read from here. An algorithm is a
function of a data set, and a call of `describe` beside it gives the rest:

    def bfs(graph, source, device="auto", schedule=None): ...

    describe(bfs, verify=verify, program=PROGRAM, column="hops")

A user's algorithm is named "module:function". Ours are found by searching the package's source for
such calls. The source is read and not imported, because the command line and the Snakefile must
start without numba.
"""

import ast
import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from phasefit import user_code
from phasefit.errors import InputError

Described = TypeVar("Described")
Function = Callable[..., Any]

_ATTRIBUTE = "_phasefit_description"
_SOURCE_PARAMETERS = ("source", "sources")
_VERTEX_ROLES = ("vertex", "vertices")
_EXECUTION_PARAMETERS = ("device", "schedule", "options", "keep_on_device")


@dataclass(frozen=True)
class Description:
    """The keywords of `describe`."""

    verify: Function | None = None
    work: Function | None = None
    arguments: Function | None = None
    program: Any = None
    label: str | None = None
    column: str = "value"
    gives: str = "values"
    trial: Mapping[str, Any] = field(default_factory=dict)
    tuned: bool = False


def describe(function: Described, **description: Any) -> Described:
    """Tell the pipeline more about an algorithm, and return the algorithm. All is optional.

    The three functions get the data set first, and by name those of the run's arguments that
    they declare.

    Args:
        function: A graph program, a reduction, or a function whose first parameter is the data.
        verify: `verify(data, answer)` raises, or returns False, for a wrong answer.
        work: `work(data, answer)` counts the edges or rows that a run handles.
        arguments: `arguments(data)` returns further arguments by name, such as arrays to fill.
            It is called before each run, and is not timed.
        program: The graph program to which a plain function passes its `schedule`.
        label: Its name in figures.
        column: What a table calls the answer.
        gives: "values"; "labels", of which only the grouping matters; or the ids along a "path".
        trial: The options of a timed run, unless the config gives others.
        tuned: For ours, whether the autotuner that ships is trained on it.
    """
    described = Description(**description)
    if described.gives not in ("values", "labels", "path"):
        raise InputError(f"gives is 'values', 'labels' or 'path', not {described.gives!r}")
    vars(function)[_ATTRIBUTE] = described  # A template is frozen against plain assignment.
    return function


@dataclass(frozen=True)
class Algorithm:
    """An entry of the registry. Its module is imported only when its code is needed."""

    name: str
    module: str | None = None  # None for a user's algorithm, whose name includes the module.
    declared: tuple[str, ...] | None = None  # For one of ours, its parameters after the data.
    tuned: bool = False

    @cached_property
    def function(self) -> Any:
        if self.module:
            return getattr(importlib.import_module(self.module), self.name)
        found = user_code.load(self.name)
        if not (callable(found) or _is_template(found)):
            raise InputError(f"{self.name} is a {type(found).__name__}, and not a function")
        return found

    @property
    def description(self) -> Description:
        return getattr(self.function, _ATTRIBUTE, Description())

    @cached_property
    def run(self) -> Function:
        """The function that returns the answer, called as `run(data, ...)`."""
        function = self.function
        if _is_template(function):
            return lambda graph, sources=(), **named: function.run(graph, sources, **named)
        return function

    def call(self, data: Any, device: str, arguments: Mapping[str, Any], **how: Any) -> partial:
        """Return a run with all its arguments bound. `how` is a `schedule` or `options`, or None.

        The data set goes to the first parameter, unless the description's `arguments` fill that.
        """
        named = dict(arguments)
        if make := self.description.arguments:
            named = {key: named[key] for key in named if {key, "**"} & {*self.parameters}}
            named |= make(data, **accepted(make, arguments))
            data = named.pop(_parameters(self.run)[0], data)
        if "device" in self.parameters:
            named["device"] = device
        return partial(self.run, data, **named, **{k: v for k, v in how.items() if v is not None})

    def verify(self, data: Any, answer: Any, *positional: Any, **arguments: Any) -> None:
        """Raise unless the answer is right. Takes the same further arguments as `run`."""
        verifier = self.description.verify
        if verifier is None:
            raise InputError(f"{self.name} has no verifier. Give it one with phasefit.describe.")
        verdict = verifier(data, answer, *positional, **accepted(verifier, arguments))
        if verdict is not None and not (verdict.all() if hasattr(verdict, "all") else verdict):
            raise AssertionError(f"the verifier of {self.name} rejects its answer")

    @property
    def program(self) -> Any:
        """The graph program that the engine schedules, or None if it has none."""
        function = self.description.program or self.function
        if _is_template(function):
            return function.program
        return function if hasattr(function, "roles") else None

    @property
    def is_reduction(self) -> bool:
        return hasattr(self.function, "py_func") and hasattr(self.function, "space")

    @property
    def label(self) -> str:
        return self.description.label or self.name

    @property
    def column(self) -> str:
        return self.description.column

    @property
    def gives_path(self) -> bool:
        return self.description.gives == "path"

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names of its parameters after the data. "**" stands for any keyword."""
        if self.declared is not None:
            return self.declared
        if self._roles is not None:
            return (*self._roles, "device", "schedule")
        own = _parameters(self.function)[1:]
        return (*own, "device", "options") if self.is_reduction else own

    @property
    def start(self) -> str | None:
        """The name of the parameter that takes the source or sources, or None."""
        template = self._template
        if template and (not template.most_sources or getattr(template, "labels", False)):
            return None
        named = [name for name in self.parameters if name in _SOURCE_PARAMETERS]
        return next(iter(named or self.vertex_parameters), None)

    @property
    def vertex_parameters(self) -> dict[str, bool]:
        """Its parameters for vertex ids, and whether each takes a list."""
        if self._roles is not None:
            wanted = {name: role for name, role in self._roles.items() if role in _VERTEX_ROLES}
            return {name: role == "vertices" for name, role in wanted.items()}
        usual = (*_SOURCE_PARAMETERS, "target", "targets")
        return {name: name.endswith("s") for name in self.parameters if name in usual}

    @property
    def options(self) -> tuple[str, ...]:
        """The parameters that a user may set: all but the source, the device and the schedule."""
        names = self.parameters
        if self.declared is None and self.description.arguments:
            names += _parameters(self.description.arguments)[1:]
        return tuple(name for name in names if name not in (self.start, *_EXECUTION_PARAMETERS))

    def check_options(self, given: Iterable[str], spell: Callable[[str], str] = repr) -> None:
        """Refuse an option that it does not take. `spell` writes one as the user typed it."""
        for option in given:
            if not {option, "**"} & {*self.options}:
                takers = [other.name for other in ALGORITHMS.values() if option in other.options]
                if takers and self.name in ALGORITHMS:
                    raise InputError(f"{spell(option)} is for {', '.join(takers)}, not {self.name}")
                known = ", ".join(self.options) or "none"
                raise InputError(f"{self.name} has no option {spell(option)}. It has {known}.")

    def with_own_ids(self, graph: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return options with the vertex ids in them converted from text to the graph's type."""
        options = dict(options)
        for name in options.keys() & self.vertex_parameters.keys():
            ids = options[name]
            is_list = isinstance(ids, list)
            options[name] = list(map(graph.parse_id, ids)) if is_list else graph.parse_id(ids)
        if isinstance(shares := options.get("personalization"), Mapping):
            options["personalization"] = {graph.parse_id(id): shares[id] for id in shares}
        return options

    @property
    def _template(self) -> Any:
        return self.function if not self.module and _is_template(self.function) else None

    @property
    def _roles(self) -> Mapping[str, str] | None:
        """The roles of the parameters, if this is a user's graph program or template."""
        if self.module:
            return None
        return getattr(self._template.program if self._template else self.function, "roles", None)


def accepted(function: Function, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the arguments that the function has parameters for."""
    names = _parameters(function)
    return {name: value for name, value in arguments.items() if name in names or "**" in names}


def _parameters(function: Function) -> tuple[str, ...]:
    declared = inspect.signature(function).parameters.values()
    return tuple("**" if each.kind is each.VAR_KEYWORD else each.name for each in declared)


def _is_template(function: Any) -> bool:
    return hasattr(function, "most_sources")


def _described_in(*patterns: str) -> dict[str, Algorithm]:
    """Return the algorithms, by name, that the package's files with these patterns describe."""
    package = Path(__file__).parent
    files = (file for pattern in patterns for file in package.glob(pattern))
    entries = (entry for file in files for entry in _entries(file, package.parent))
    return {entry.name: entry for entry in sorted(entries, key=lambda entry: entry.name)}


def _entries(file: Path, root: Path) -> Iterator[Algorithm]:
    """Yield the algorithms that a file describes. For speed, only their signatures are parsed."""
    source = file.read_text("utf-8")
    module = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    for call in source.split("\ndescribe(")[1:]:
        name = re.findall(r"\w+", call)[0]
        signature = re.findall(rf"(?ms)^def {name}\(.*?:$", source)[0]
        definition: Any = ast.parse(f"{signature} ...").body[0]
        _, *parameters = definition.args.args + definition.args.kwonlyargs
        yield Algorithm(name, module, tuple(each.arg for each in parameters), "tuned=True" in call)


ALGORITHMS = _described_in("graph/algorithms/**/*.py")
TABLE_ALGORITHMS = _described_in("mining/algorithms.py")
TUNED = {name: algorithm for name, algorithm in ALGORITHMS.items() if algorithm.tuned}
OURS = {"graphs": ALGORITHMS, "tables": TABLE_ALGORITHMS}


def find(name: str, kind: str = "graphs") -> Algorithm:
    """Return one of our algorithms for this kind of data set, or a user's "module:function"."""
    if is_users(name):
        user_code.check(name)
        return Algorithm(name)
    if name not in OURS[kind]:
        raise InputError(
            f"there is no algorithm {name!r}. Choose from {', '.join(OURS[kind])}, "
            "or name your own as module:function"
        )
    return OURS[kind][name]


def is_users(name: str) -> bool:
    return ":" in name
