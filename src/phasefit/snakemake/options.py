"""The user's choices: in the Snakefile, in `PHASEFIT_OPTIONS` and on the command line."""

import os
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from phasefit.errors import InputError
from phasefit.files import StrPath

_PREFIX = "--phasefit-"
_VARIABLE = "PHASEFIT_OPTIONS"
_RULE_LISTS = ("skip", "keep_threads", "fit_threads")
_LIMITS = ("max_mem_mb", "max_runtime")
_FLAGS = {_PREFIX + n.replace("_", "-"): n for n in (*_RULE_LISTS, *_LIMITS, "history", "no_pack")}


@dataclass(frozen=True)
class Options:
    """See `phasefit.snakemake.fit`."""

    skip: tuple[str, ...] = ()
    keep_threads: tuple[str, ...] = ()
    fit_threads: tuple[str, ...] = ()
    max_mem_mb: int | None = None
    max_runtime: int | None = None
    pack: bool = True
    history: StrPath | None = None
    environment: Callable[[str], Mapping[str, str]] | None = None

    def __post_init__(self) -> None:
        for name in _LIMITS:
            limit = getattr(self, name)
            if limit is not None and not (isinstance(limit, int) and limit > 0):
                raise InputError(f"{name} must be a whole number above 0, not {limit!r}")

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> tuple["Options", list[str]]:
        """Take our options out of a command line, and return Snakemake's beside them."""
        options, rest, words = cls(), [], iter(arguments)
        for word in words:
            if word == "--":
                rest += [word, *words]
            elif not word.startswith(_PREFIX):
                rest.append(word)
            elif word == _PREFIX + "no-pack":
                options = replace(options, pack=False)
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
        if name == "no_pack":
            raise InputError(f"{flag} takes no value")
        if not value or value.startswith("-"):
            raise InputError(f"{flag} needs a value")
        values: dict = {name: Path(value).absolute()}
        if name in _RULE_LISTS:
            values = {name: tuple(value.replace(",", " ").split())}
        elif name in _LIMITS:
            values = {name: int(value) if value.isdecimal() else value}
        return cls(**values)

    def __or__(self, later: "Options") -> "Options":
        return Options(
            skip=self.skip + later.skip,
            keep_threads=self.keep_threads + later.keep_threads,
            fit_threads=self.fit_threads + later.fit_threads,
            max_mem_mb=later.max_mem_mb or self.max_mem_mb,
            max_runtime=later.max_runtime or self.max_runtime,
            pack=self.pack and later.pack,
            history=later.history or self.history,
            environment=later.environment or self.environment,
        )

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
