"""Generated and bundled data sets, by the names and parameters that a config gives."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from phasefit.datasets import bundled, networks, points, spatial
from phasefit.datasets.edges import Edges
from phasefit.errors import InputError

Data = TypeVar("Data")

GRAPHS: dict[str, Callable[..., Edges]] = {
    "kronecker": networks.kronecker,
    "uniform": networks.uniform,
    "power_law": networks.power_law,
    "small_world": networks.small_world,
    "communities": networks.communities,
    "stars": networks.stars,
    "grid": spatial.grid,
    "mesh": spatial.mesh,
    "geometric": spatial.geometric,
    "chains": spatial.chains,
    "pixel_graph": bundled.pixel_graph,
}
TABLES: dict[str, Callable[..., np.ndarray]] = {
    "pixels": bundled.pixels,
    "digits": bundled.digits,
    "blobs": points.blobs,
}
_KINDS: dict[type, tuple[type, str]] = {
    int: (Integral, "a whole number that is not negative"),
    float: (Real, "a number that is not negative"),
    bool: (bool, "true or false"),
    str: (str, "text"),
}


def generate_graph(name: str, /, **parameters: Any) -> Edges:
    """Return a generator's edges. The same name and parameters always give the same ones."""
    return _generate(GRAPHS, name, parameters)


def generate_table(name: str, /, **parameters: Any) -> np.ndarray:
    """Return a generator's points, as a float64 array with a row for each."""
    return _generate(TABLES, name, parameters)


def _generate(
    generators: Mapping[str, Callable[..., Data]], name: str, parameters: Mapping[str, Any]
) -> Data:
    if name not in generators:
        raise InputError(f"there is no generator {name!r}. Choose from {', '.join(generators)}.")
    accepted = inspect.signature(generators[name]).parameters
    for key, value in parameters.items():
        if key not in accepted:
            takes = ", ".join(accepted) or "none"
            raise InputError(f"the generator {name} has no parameter {key!r}. It takes {takes}.")
        kind, description = _KINDS[accepted[key].annotation]
        if not _is_valid(value, kind):
            raise InputError(f"{key} of the generator {name} must be {description}, not {value!r}")
    for key, parameter in accepted.items():
        if parameter.default is parameter.empty and key not in parameters:
            raise InputError(f"the generator {name} needs the parameter {key!r}")
    return generators[name](**parameters)


def _is_valid(value: Any, kind: type) -> bool:
    if kind in (bool, str):
        return isinstance(value, kind)
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    return is_number and 0 <= value < math.inf
