"""Everything that users' programs may rely on, a line each.

`python -m tests.public.listing` rewrites names.txt, after a name was added on purpose.
"""

import dataclasses
import inspect
import itertools
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Protocol

import typer
import yaml

ROOT = Path(__file__).parents[2]
NAMES = Path(__file__).with_name("names.txt")
PACKAGES = ("graph", "history", "mining", "phases", "placement", "reserve", "snakemake")


def everything():
    return sorted({*python_names(), *flags(), *config_keys(), *rules()})


def python_names():
    for package in ("phasefit", *(f"phasefit.{name}" for name in PACKAGES)):
        module = import_module(package)
        for name in module.__all__:
            yield from _described(f"python {package}.{name}", getattr(module, name))
    # What `@phasefit.reduction` returns.
    decorated = import_module("phasefit.reductions.decorator").Reduction
    yield from itertools.islice(_described("python phasefit.reduction()", decorated), 1, None)


def _described(name, value):
    if inspect.isclass(value):
        own = [base for base in value.__mro__ if base.__module__.startswith("phasefit")]
        constructed = any({"__init__", "__new__"} & set(vars(base)) for base in own)
        is_interface = Protocol in value.__bases__
        yield name + (_parameters(value) if constructed and not is_interface else "")
        members = {member for base in own for member in vars(base)}
        if dataclasses.is_dataclass(value):
            members |= {field.name for field in dataclasses.fields(value)}
        # scikit-learn adds set_*_request to each estimator, in ways that differ by its version.
        for member in members:
            if not re.fullmatch(r"_.*|set_\w+_request", member):
                method = getattr(value, member, None)
                yield f"{name}.{member}" + (_parameters(method) if callable(method) else "")
    else:
        yield name + (_parameters(value) if callable(value) else "")


def _parameters(function):
    """A signature without types or default values. `=` marks what may be left out."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(bare)).replace("=0", "=")


def flags():
    from phasefit.cli import _application

    yield from _flags_of("command phasefit", typer.main.get_command(_application()))
    # These two parse their own arguments.
    for name, pattern in (("record", r"--[a-z][\w-]*"), ("snakemake", r"--phasefit-[\w-]+")):
        shown = subprocess.check_output([sys.executable, "-m", "phasefit", name, "--help"])
        for flag in set(re.findall(pattern, shown.decode())) - {"--help"}:
            yield f"command phasefit {name} {flag}"


def _flags_of(name, command):
    arguments = [each.name.upper() for each in command.params if each.param_type_name == "argument"]
    yield " ".join([name, *arguments])
    for option in command.params:
        if option.param_type_name == "option":
            yield from (f"{name} {flag}" for flag in (*option.opts, *option.secondary_opts))
    for word, below in getattr(command, "commands", {}).items():
        yield from _flags_of(f"{name} {word}", below)


def config_keys():
    schema = yaml.safe_load((ROOT / "workflow/schemas/config.schema.yaml").read_text())

    def keys(node, path):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if "items" in node:
            yield from keys(node["items"], path)
        for key, below in node.get("properties", {}).items():
            yield f"config {'.'.join([*path, key])}"
            yield from keys(below, [*path, key])

    return keys(schema, [])


def rules():
    for file in (ROOT / "workflow/Snakefile", *ROOT.glob("workflow/rules/*.smk")):
        declared = r"^ *(?:rule|checkpoint|use rule \w+ as) (\w+)(?: with)?:"
        yield from (f"rule {name}" for name in re.findall(declared, file.read_text(), re.MULTILINE))


if __name__ == "__main__":
    NAMES.write_text("".join(f"{line}\n" for line in everything()))
