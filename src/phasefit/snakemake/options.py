"""The user's choices: in the Snakefile, in `PHASEFIT_OPTIONS` and on the command line."""

import os
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from phasefit.errors import InputError
from phasefit.files import StrPath

_PREFIX = "--phasefit-"
_VARIABLE = "PHASEFIT_OPTIONS"
_RULE_LISTS = ("skip", "keep_threads", "fit_threads", "tell", "batch")
# The numeric options, each with its least value.
_NUMBERS = {"max_mem_mb": 1, "max_runtime": 1, "min_mem_mb": 0, "margin": 0}
_NUMBERS |= {"batch_cores": 1, "batch_mem_mb": 1, "batch_runtime": 1}
_SWITCHES: dict[str, dict[str, Any]] = {
    "no_pack": {"pack": False},
    "no_amend": {"amend": False},
    "record_only": {"record_only": True},
    "fit_set_resources": {"fit_set_resources": True},
    "batch": {"batch": ("*",)},
    "no_batch": {"may_batch": False},
}
_FLAGS = {
    _PREFIX + name.replace("_", "-"): name
    for name in (*_RULE_LISTS, *_NUMBERS, "history", *_SWITCHES)
}


@dataclass(frozen=True)
class Options:
    """The fields are the arguments of `phasefit.snakemake.fit`."""

    skip: tuple[str, ...] = ()
    keep_threads: tuple[str, ...] = ()
    fit_threads: tuple[str, ...] = ()
    tell: tuple[str, ...] = ()
    max_mem_mb: int | None = None
    max_runtime: int | None = None
    min_mem_mb: int | None = None
    margin: int | None = None
    pack: bool = True
    amend: bool = True
    record_only: bool = False
    fit_set_resources: bool = False
    batch: tuple[str, ...] = ()
    may_batch: bool = True
    batch_cores: int | None = None
    batch_mem_mb: int | None = None
    batch_runtime: int | None = None
    history: StrPath | None = None
    environment: Callable[[str], Mapping[str, str]] | None = None

    def __post_init__(self) -> None:
        for name, least in _NUMBERS.items():
            number = getattr(self, name)
            if number is not None and not (isinstance(number, int) and number >= least):
                bound = "above 0" if least else "of 0 or more"
                raise InputError(f"{name} must be a whole number {bound}, not {number!r}")

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> tuple["Options", list[str]]:
        """Take our options out of a command line, and return Snakemake's beside them."""
        options, rest, words = cls(), [], iter(arguments)
        for word in words:
            if word == "--":
                rest += [word, *words]
            elif not word.startswith(_PREFIX):
                rest.append(word)
            elif (name := _FLAGS.get(word, "")) in _SWITCHES:
                options |= cls(**_SWITCHES[name])
            else:
                flag, has_value, value = word.partition("=")
                options |= cls._of_flag(flag, value if has_value else next(words, ""))
        return options, rest

    @classmethod
    def from_environment(cls) -> "Options":
        options, rest = cls.parse(shlex.split(os.environ.get(_VARIABLE, "")))
        if rest:
            raise InputError(f"{_VARIABLE} takes only {_PREFIX}* options, and holds {rest[0]!r}")
        return options

    @classmethod
    def _of_flag(cls, flag: str, value: str) -> "Options":
        if flag not in _FLAGS:
            raise InputError(f"{flag} is no option. There are {', '.join(_FLAGS)}.")
        name = _FLAGS[flag]
        if name in _SWITCHES:
            raise InputError(f"{flag} takes no value")
        if not value or value.startswith("-"):
            raise InputError(f"{flag} needs a value")
        values: dict = {name: Path(value).absolute()}
        if name in _RULE_LISTS:
            values = {name: tuple(value.replace(",", " ").split())}
        elif name in _NUMBERS:
            value = value.removesuffix("%") if name == "margin" else value
            values = {name: int(value) if value.isdecimal() else value}
        return cls(**values)

    def __or__(self, later: "Options") -> "Options":
        """Merge two sets of options. Lists add up, and any other `later` choice overrides ours."""
        values = {}
        for option in fields(self):
            own, other = getattr(self, option.name), getattr(later, option.name)
            chosen = own if other == option.default else other
            values[option.name] = own + other if option.name in _RULE_LISTS else chosen
        return Options(**values)

    def check_rules(self, rules: Collection[str]) -> None:
        """Refuse a misspelt rule, which would silently be fitted after all."""
        for name in _RULE_LISTS:
            for pattern in getattr(self, name):
                if pattern.isidentifier() and pattern not in rules:
                    close = get_close_matches(pattern, rules, 1)
                    hint = f" Did you mean {close[0]}?" if close else ""
                    raise InputError(f"{name} names {pattern}, which is no rule here.{hint}")


def matches(rule: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(rule, pattern) for pattern in patterns)
