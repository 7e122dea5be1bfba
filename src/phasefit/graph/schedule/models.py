"""Trained trees as JSON files, and finding the ones for this machine."""

import functools
import json
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from phasefit import device as devices
from phasefit import registry
from phasefit.errors import FormatError, InputError
from phasefit.files import StrPath, replacing
from phasefit.graph.schedule import policy, text
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.patterns import PER_ITERATION
from phasefit.graph.schedule.traits import Traits, Tunable
from phasefit.threads import count as thread_count
from phasefit.tune import trees

FORMAT, VERSION = "phasefit schedule model", 1
SHIPPED = Path(__file__).with_name("cpu.json")
_VARIABLE = "PHASEFIT_MODELS"
_MAX_BYTES = 1 << 22
_TREE_ENTRIES = ("trees", "programs")  # For our algorithms, and for users' own.
# What is learnt about these holds only for the thread count at which it was measured.
_BY_THREAD_COUNT = ("fusion", "balance")
# For each profile of operator call, the algorithm whose sweep stands for it, and the patterns that
# do not carry over. Without a priority, a frontier can grow large enough for a pull.
EXEMPLARS = {
    "settling": ("bfs", ()),
    "ordered": ("sssp", ()),
    "dense": ("pagerank", ()),
    "layered": ("betweenness", ()),
    "revisiting": ("sssp", ("direction", "duplicates", "layout", "stepping")),
    "scattering": ("connected_components", ("method",)),
}

_log = logging.getLogger("phasefit")


class Machine(NamedTuple):
    """What a model is for."""

    device: str
    device_name: str
    threads: int  # 0 on a GPU.

    def __str__(self) -> str:
        return self.device_name + f" with {self.threads} threads" * bool(self.threads)

    @property
    def file_name(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, self)).lower()) + ".json"


def this_machine(device: str, threads: int | None = None) -> Machine:
    if threads is None:
        threads = thread_count() if device == "cpu" else 0
    return Machine(device, devices.describe(device), threads)


@dataclass(frozen=True)
class Model:
    """`trees[algorithm][pattern]` has schedules as its labels. They are asked in order."""

    machine: Machine
    trees: dict[str, dict[str, trees.Tree]]
    trained_on: dict[str, int] = field(default_factory=dict)  # Graphs, by family.

    def save(self, path: StrPath) -> None:
        ours = {name: found for name, found in self.trees.items() if name in registry.ALGORITHMS}
        others = {name: found for name, found in self.trees.items() if name not in ours}
        stored = {"format": FORMAT, "version": VERSION, **self.machine._asdict()}
        stored |= {"trained_on": self.trained_on, "trees": ours, "programs": others}
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: StrPath) -> "Model":
        try:
            with Path(path).open("rb") as file:
                stored = json.loads(file.read(_MAX_BYTES))
        except OSError as error:
            raise InputError(f"cannot read the model {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise _unusable(path, f"it is not whole JSON ({error})") from None
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise _unusable(path, "it is some other JSON file")
        if _entry(path, stored, "version", int) > VERSION:
            raise FormatError(
                f"{path} has model format {stored['version']}, and this phasefit reads up to "
                f"{VERSION}. Upgrade phasefit, or train the model again."
            )
        machine = Machine(
            *(_entry(path, stored, *item) for item in Machine.__annotations__.items())
        )
        ours, others = (_entry(path, {"programs": {}} | stored, key, dict) for key in _TREE_ENTRIES)
        model = cls(machine, ours | others, stored.get("trained_on", {}))
        try:
            for algorithm in ours:
                registry.find(algorithm)
            model._validate()
        except ValueError as error:
            raise _unusable(path, str(error)) from None
        return model

    def rules(self) -> str:
        """Every tree as nested conditions."""
        return "\n".join(self._rule_lines()) + "\n"

    def policy_trees(
        self, algorithm: str, without: tuple[str, ...] = ()
    ) -> tuple[policy.Tree, ...]:
        by_pattern = self.trees.get(algorithm, {})
        return tuple(_split(tree) for name, tree in by_pattern.items() if name not in without)

    def trees_for(self, traits: Traits, without: tuple[str, ...] = ()) -> tuple[policy.Tree, ...]:
        """The trees trained on a program of this name, if any, and then those for its profiles."""

        def borrowed(profile: str, by_iteration: bool) -> tuple[policy.Tree, ...]:
            algorithm, unlike = EXEMPLARS[profile]
            others = (
                p for p in self.trees.get(algorithm, {}) if (p in PER_ITERATION) != by_iteration
            )
            return self.policy_trees(algorithm, (*without, *unlike, *others))

        return (
            *self.policy_trees(traits.name, without),
            *policy.by_profile({profile: borrowed(profile, True) for profile in traits.profiles}),
            *borrowed(traits.leading, False),
        )

    def _rule_lines(self) -> Iterator[str]:
        yield f"# Schedules for {self.machine}"
        for algorithm, by_pattern in self.trees.items():
            for pattern, tree in by_pattern.items():
                yield f"\n{algorithm}, {pattern}:"
                yield from trees.rules(tree, "    ")

    def _validate(self) -> None:
        if self.machine.device not in ("cpu", "cuda"):
            raise ValueError(f"it is for the unknown device {self.machine.device!r}")
        for algorithm, by_pattern in self.trees.items():
            if not isinstance(by_pattern, dict):
                raise ValueError(f"the entry for {algorithm} is not a tree for each pattern")
            for tree in by_pattern.values():
                for label in trees.checked_labels(tree, FEATURES):
                    text.parse_for_any(label, self.machine.device)


class Found(NamedTuple):
    """The model that `schedule=None` uses, if any, the patterns that it leaves, and why."""

    model: Model | None
    without: tuple[str, ...]
    reason: str


def install(model: Model) -> Path:
    """Make a model the one that this user's runs find on its machine."""
    place = _place(os.environ.get(_VARIABLE))
    path = place if place.suffix == ".json" else place / model.machine.file_name
    model.save(path)
    _find.cache_clear()
    _trees.cache_clear()
    return path


def find(device: str = "auto") -> Found:
    """The user's own model for this machine, or else the shipped one, or else none."""
    return _find(this_machine(devices.resolve(device)), os.environ.get(_VARIABLE))


def trained_trees(program: Tunable, device: str, threads: int) -> tuple[policy.Tree, ...]:
    """The trees for a run: the same tuple each time."""
    return _trees(program.traits, device, threads, os.environ.get(_VARIABLE))


@functools.lru_cache(maxsize=256)
def _trees(
    traits: Traits, device: str, threads: int, chosen: str | None
) -> tuple[policy.Tree, ...]:
    model, without, _ = _find(this_machine(device, threads), chosen)
    return model.trees_for(traits, without) if model else ()


@functools.cache
def _find(machine: Machine, chosen: str | None) -> Found:
    place = _place(chosen)
    named = place.suffix == ".json" or place.is_file()
    path = place if named else place / machine.file_name
    if named or path.exists():
        model = Model.load(path)
        if model.machine != machine:
            raise FormatError(
                f"{path} is a model for {model.machine}, and this is {machine}. Train one here, "
                f"or set {_VARIABLE} to a folder, in which each machine finds its own."
            )
        found = Found(model, (), f"your model {path}")
    elif (shipped := SHIPPED.with_name(machine.file_name)).exists():
        found = Found(Model.load(shipped), (), f"the shipped model for {machine}")
    elif machine.device == "cpu":
        model = Model.load(SHIPPED)
        without = () if machine.threads == model.machine.threads else _BY_THREAD_COUNT
        left = f", and rules of thumb for {', '.join(without)}" * bool(without)
        found = Found(model, without, f"the shipped model, trained on {model.machine}{left}")
    else:
        found = Found(None, (), f"rules of thumb, because no model has been trained for {machine}")
    level = logging.INFO if found.model else logging.WARNING
    _log.log(level, "Graph schedules are chosen by %s.", found.reason)
    return found


def _place(chosen: str | None) -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(chosen or data / "phasefit" / "models").expanduser()


def _split(tree: trees.Tree) -> policy.Tree:
    if isinstance(tree, str):
        return tree
    sides = _split(tree["below"]), _split(tree["above"])
    return policy.Split(tree["feature"], tree["threshold"], *sides)


def _entry(path: StrPath, stored: dict[str, Any], key: str, kind: type) -> Any:
    if not isinstance(stored.get(key), kind):
        raise _unusable(path, f"its entry {key!r} is missing or of the wrong kind")
    return stored[key]


def _unusable(path: StrPath, reason: str) -> FormatError:
    return FormatError(
        f"{path} is not a usable schedule model: {reason}. Train it again, or delete it."
    )
