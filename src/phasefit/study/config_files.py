"""Reads config files more strictly than Snakemake does, and merges them over the default study.

YAML guesses a value's type from its looks, so that the name 010 becomes 8, and it lets a repeated
key silently win. Here a repeated key is an error, and a value without quotes stays text until the
schema says which type belongs there.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.study.config import pipeline_folder

Config = dict[str, Any]

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]*(?<!_)|0x[0-9a-fA-F]+)")
_REAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")
_WORDS = {
    **dict.fromkeys(("", "~", "null")),
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **{".inf": float("inf"), "-.inf": float("-inf")},
}


class _Unquoted(str):
    """A value written without quotes, whose type has not been decided yet."""


def of_workflow(workflow: Any) -> Config:
    """Return the config of a Snakemake run: the default, then each --configfile, then --config."""
    settings = workflow.config_settings
    given = [Path(file) for file in settings.configfiles]
    own = [] if settings.replace_workflow_config else map(Path, workflow.configfiles)
    layers = [*map(read, given), _typed(_unquoted(settings.config or {}), _schema())]
    if any("__use_yte__" in layer for layer in layers):  # Only Snakemake expands its templates.
        layers = [settings.overwrite_config]
    return over_default(_merged(read(file) for file in own if file not in given), _merged(layers))


def over_default(default: Config, given: Config) -> Config:
    """Merge a user's config over the default one.

    A config with data sets of its own inherits neither the default's data sets nor its studies.
    """
    if given.get("graphs") or given.get("tables"):
        default = _merged([default, {"graphs": [], "tables": [], "tuner": {"graphs": []}}])
        if "tuner" not in given:
            default["studies"] = []
    return _merged([default, given])


def read(path: StrPath) -> Config:
    try:
        text = Path(path).read_text("utf-8-sig")
        is_json = Path(path).suffix.lower() == ".json"
        tree = json.loads(text, object_pairs_hook=_unique) if is_json else _parsed(text)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold keys and their values, such as `graphs:`")
    return _typed(tree, _schema())


def _parsed(text: str) -> Any:
    return _tree(yaml.compose(text, yaml.SafeLoader))


def _tree(node: Any) -> Any:
    """Return a YAML node as lists, dictionaries and text, and refuse a repeated key."""
    if isinstance(node, yaml.SequenceNode):
        return [_tree(item) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        return node and (node.value if node.style else _Unquoted(node.value))
    lines: dict[str, int] = {}
    for key, _ in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"line {line}: a key is a plain word. Put text with braces in quotes.")
        if key.value in lines:
            raise InputError(
                f"line {line} repeats the key {key.value!r} of line {lines[key.value]}"
            )
        lines[key.value] = line
    mapping = {_tree(key): _tree(value) for key, value in node.value}
    inherited = mapping.pop("<<", [])
    for parent in inherited if isinstance(inherited, list) else [inherited]:
        mapping = parent | mapping
    return mapping


def _unique(pairs: Sequence[tuple[str, Any]]) -> Config:
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"it repeats the key {repeated[0]!r}")
    return dict(pairs)


def _unquoted(value: Any) -> Any:
    """Mark all text as unquoted, since --config leaves the items of a list or mapping as text."""
    if isinstance(value, Mapping):
        return {key: _unquoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_unquoted, value))
    return _Unquoted(value) if isinstance(value, str) else value


def _typed(value: Any, schema: Mapping[str, Any]) -> Any:
    """Return a value with its unquoted text converted to the types that the schema allows."""
    if "$ref" in schema:
        schema = _schema()["$defs"][schema["$ref"].rpartition("/")[2]]
    if isinstance(value, dict):
        known = schema.get("properties", {})
        return {
            _typed(key, {"type": "string" if schema else ["string", "integer"]}): _typed(
                item, known.get(key, {})
            )
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_typed(item, schema.get("items", {})) for item in value]
    return scalar(str(value), schema.get("type", ())) if isinstance(value, _Unquoted) else value


def scalar(text: str, types: Sequence[str] = ()) -> Any:
    """Return the value of unquoted text. `types` are those that the schema allows for it."""
    if "string" in types:
        is_number = "integer" in types and re.fullmatch(r"0|-?[1-9]\d*", text)
        return int(text) if is_number else text
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _REAL.fullmatch(text) else _WORDS.get(text.lower(), text)


def _merged(layers: Iterable[Mapping[str, Any]]) -> Config:
    merged: Config = {}
    for layer in layers:
        for key, value in layer.items():
            nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = _merged([merged[key], value]) if nested else value
    return merged


@cache
def _schema() -> Config:
    return yaml.safe_load((pipeline_folder() / "workflow/schemas/config.schema.yaml").read_bytes())
