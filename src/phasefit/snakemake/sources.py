"""Finds the code that a job runs beyond its rule's own text, so that a change to it is noticed.

The rule's text is searched for names of scripts, Python modules and the project's own programs, and
so are those in turn. If a command runs `python scripts/count.py`, which imports a local `util`,
then editing `util.py` changes the job's code hash.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG

_SUFFIXES = (
    *(".py", ".r", ".rmd", ".qmd", ".sh", ".bash", ".pl", ".jl", ".rb", ".awk", ".lua", ".m"),
    *(".js", ".rs", ".sql", ".ipynb", ".jar"),
)
_WORD = re.compile(r"[\w./+~@-]+")
_COMMAND = re.compile(r"(?:^|[;|&(`]|\b(?:time|exec|do|then)\s)\s*([\w./+@-]+)", re.MULTILINE)
_MODULE = re.compile(r"(?:^\s*(?:from|import)|\s-m)\s+([\w.]+)(?:\s+import\s+(\w+))?", re.MULTILINE)
# Only this much of a file is read.
_LARGEST_TEXT_BYTES = 1 << 20
# The search follows this many levels of calls, and stops at this many files.
_DEEPEST, _MOST_FILES = 3, 64
# Programs are looked for in this many characters at the start of a text.
_LONGEST_COMMAND = 1 << 14


@dataclass(frozen=True)
class Source:
    digest: str
    text: str  # Empty for a program that is no text.


def called_by(code: str, folders: Iterable[str], apart_from: Collection[str] = ()) -> list[Source]:
    """Return the scripts and programs that `code` names, directly or through others.

    Names are looked up in the working directory and in `folders`. Paths in `apart_from` are
    skipped.
    """
    found: dict[str, Source] = {}
    level = [(code, ("", *folders))]
    for _ in range(_DEEPEST):
        paths = [path for text, where in level for path in _named(text, where)]
        level = []
        for path in paths:
            if path in found or path in apart_from or len(found) >= _MOST_FILES:
                continue
            if source := read(path):
                found[path] = source
                level.append((source.text, ("", str(Path(path).parent))))
    return list(found.values())


def read(path: str) -> Source | None:
    """Return a file's digest and text, or None unless it is a file that can be read."""
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116 (called for several words of every job's command)
        if S_ISREG(status.st_mode):
            return _read(path, status.st_size, status.st_mtime_ns)
    return None


@lru_cache(maxsize=1024)
def _read(path: str, size: int, changed_ns: int) -> Source:
    """Read a file's start. A large file, such as an image, is identified by that and its size."""
    with Path(path).open("rb") as file:
        start = file.read(_LARGEST_TEXT_BYTES)
    digest = hashlib.sha256(b"%d %b" % (size, start)).hexdigest()
    return Source(digest, "" if b"\0" in start else start.decode(errors="replace"))


@lru_cache(maxsize=256)
def _named(code: str, folders: tuple[str, ...]) -> list[str]:
    """Return the paths that `code` may refer to, whether or not they exist."""
    names = [word for word in _WORD.findall(code) if word.lower().endswith(_SUFFIXES)]
    for module, member in _MODULE.findall(code):
        stem = module.lstrip(".").replace(".", "/")
        names += [f"{stem}.py", f"{stem}/__init__.py", f"{stem}/__main__.py", f"{stem}/{member}.py"]
    paths = [os.path.join(folder, name) for name in names for folder in folders]  # noqa: PTH118
    programs = map(_own_program, _COMMAND.findall(code[:_LONGEST_COMMAND]))
    return list(dict.fromkeys(map(os.path.normpath, [*paths, *filter(None, programs)])))


@lru_cache(maxsize=4096)
def _own_program(word: str) -> str | None:
    """Return the path of a program that is given by its path or lies in the project.

    The system's programs are left out, since they differ between hosts.
    """
    path = shutil.which(word)
    return (
        path if path and ("/" in word or Path(path).absolute().is_relative_to(Path.cwd())) else None
    )


def code_hash(code: str, further: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join([code, *further]))).hexdigest()[:16]
