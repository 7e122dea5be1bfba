"""Snakemake's rules and jobs as plain data, which is all that the rest of this package sees."""

import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from stat import S_ISDIR
from typing import Any, NamedTuple

MB = 10**6


class JobKey(NamedTuple):
    rule: str
    wildcards: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, rule: str, wildcards: Mapping[str, Any]) -> "JobKey":
        return cls(rule, tuple(sorted((name, str(value)) for name, value in wildcards.items())))


class Amounts(NamedTuple):
    """What is fitted, in Snakemake's units: MB, minutes and threads. None: not given."""

    mem_mb: int | None
    runtime: int | None
    threads: int

    @classmethod
    def of(cls, resources: Mapping[str, Any]) -> "Amounts":
        mem_mb, runtime = (resources.get(name) for name in ("mem_mb", "runtime"))
        return cls(whole(mem_mb), whole(runtime), resources["_cores"])


@dataclass(frozen=True, eq=False)
class Rule:
    """`fixed` gives, for each amount that must stay as declared, the reason."""

    name: str
    code_hash: str = ""
    fixed: Mapping[str, str] = field(default_factory=dict)
    timed: bool = False
    # Its command is told its memory, and may limit itself to that.
    reads_memory: bool = False
    may_see_fewer_threads: bool = False
    # A `run:` block is measured together with the Snakemake process that executes it.
    in_process: bool = False
    # A command in a shadow folder gets a Snakemake process too, which is not measured.
    shadowed: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    """What Snakemake starts in one go: a job, or a group of them."""

    handle: Hashable
    members: tuple[JobKey, ...]
    resources: Mapping[str, Any]
    attempt: int = 1
    priority: float = 0
    temporary_input_bytes: int = 0


def whole(value: object) -> int | None:
    """A resource that Snakemake cannot evaluate yet is a placeholder string."""
    return value if isinstance(value, int) else None


def size_of(paths: Iterable[str]) -> int | None:
    """The bytes in these files and folders, or None while one of them is missing."""
    total = 0
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (pathlib would triple this cost of a dry run)
        except OSError:
            return None
        is_folder = S_ISDIR(status.st_mode)
        total += _size_of_folder(str(path), status.st_mtime_ns) if is_folder else status.st_size
    return total


@lru_cache(maxsize=1024)
def _size_of_folder(path: str, changed_ns: int) -> int:
    """Cached by its time stamp, since thousands of jobs may share one large folder."""
    total = 0
    with suppress(OSError):
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False):
                total += _size_of_folder(entry.path, changed_ns)
            elif entry.is_file():
                total += entry.stat().st_size
    return total
