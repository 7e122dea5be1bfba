"""Finds the user's own functions, named as "module:function", from the working directory.

Only jobs import such a module. Checking the config and computing a module's digest read its source
alone, so that Snakemake starts quickly and never runs the user's code.
"""

import ast
import importlib
import re
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from phasefit.errors import InputError

_REFERENCE = re.compile(r"((?:[^\W\d]\w*\.)*[^\W\d]\w*):([^\W\d]\w*)")


def split(reference: str) -> tuple[str, str]:
    """Return the module's name and the function's."""
    match = _REFERENCE.fullmatch(reference)
    if not match or match[1].endswith(".py"):
        raise InputError(
            f"write {reference!r} as module:function, such as mine:bottleneck for mine.py"
        )
    return match[1], match[2]


def load(reference: str) -> Any:
    """Import the module and return the function."""
    module_name, name = split(reference)
    file = _file_of(module_name)
    if str(Path.cwd()) not in sys.path[:1]:
        sys.path.insert(0, str(Path.cwd()))
    module = importlib.import_module(module_name)
    if Path(getattr(module, "__file__", None) or "").resolve() != file.resolve():
        raise InputError(f"{file} has the name of a module that is already in use. Rename it.")
    if not hasattr(module, name):
        raise _undefined(file, name, dir(module))
    return getattr(module, name)


def check(reference: str) -> None:
    """Raise InputError if the module is missing, does not parse, or cannot define the name."""
    module, name = split(reference)
    if (file := _file_of(module)).suffix != ".py":
        return
    nodes = list(ast.walk(_parse(file)))
    names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    names |= {node.id for node in nodes if isinstance(node, ast.Name)}
    names |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    if not names & {name, "*", "__getattr__", "globals"}:
        raise _undefined(file, name, sorted(names))


def docstring(reference: str) -> str:
    module, name = split(reference)
    for node in _parse(_file_of(module)).body:
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return ast.get_docstring(node) or ""
    return ""


def digests(reference: str) -> dict[str, str]:
    """Return the SHA-256 of the module, and of those in the working directory that it imports."""
    first, _ = split(reference)
    files, waiting = {first: _file_of(first)}, [first]
    while waiting:
        module = waiting.pop()
        for imported in _imports(module, files[module]):
            if imported not in files and (file := _search(imported, [str(Path.cwd())])):
                files[imported] = file
                waiting.append(imported)
    return {module: digest(files[module]) for module in sorted(files)}


def digest(file: Path) -> str:
    import hashlib

    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _file_of(module: str) -> Path:
    if file := _search(module, [str(Path.cwd())]):
        return file
    top, _, rest = module.partition(".")
    if installed := find_spec(top):
        if rest and (file := _search(rest, list(installed.submodule_search_locations or ()))):
            return file
        if not rest and installed.origin and installed.has_location:
            return Path(installed.origin)
    raise InputError(f"there is no {module.replace('.', '/')}.py in {Path.cwd()}")


def _search(module: str, folders: list[str]) -> Path | None:
    """Return a module's file in these folders, or None. No package above it is imported."""
    *packages, last = module.split(".")
    for package in packages:
        folders = [str(Path(folder, package)) for folder in folders]
    found = PathFinder.find_spec(last, folders)
    return Path(found.origin) if found and found.origin else None


def _imports(module: str, file: Path) -> set[str]:
    """Return every name that may be a module which this one imports, with its parent packages."""
    names = {module}
    package = module.split(".")[: None if file.stem == "__init__" else -1]
    for node in ast.walk(_parse(file)) if file.suffix == ".py" else ():
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += [node.module] if node.module else []
            names |= {".".join([*base, alias.name]) for alias in node.names}
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), file)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None


def _undefined(file: Path, name: str, names: list[str]) -> InputError:
    from difflib import get_close_matches

    hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, names, 1))
    return InputError(f"{file} does not define {name!r}.{hint}")
