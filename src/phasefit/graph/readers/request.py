"""The caller's options for a reader, and the steps from a file's edges to the graph."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phasefit.datasets.delimited.layout import TextOptions
from phasefit.datasets.reading import Reading
from phasefit.errors import InputError
from phasefit.graph.readers.columns import Columns
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import EdgeList, check_parallel

Edges = tuple[Any, Any, np.ndarray | None]  # Sources, targets and weights, as `EdgeList` takes.


@dataclass
class Request:
    text: TextOptions
    directed: bool | None = None
    columns: Columns = None
    parallel: str = "min"
    format: str | None = None
    named: bool | None = None
    bipartite: bool | None = None
    format_given: bool = False  # Whether the caller named the format, which ends all detection.
    reading: Reading = field(default_factory=Reading)

    def __post_init__(self) -> None:
        check_parallel(self.parallel)
        if self.directed not in (None, True, False):
            raise InputError(f"directed must be True, False or None, not {self.directed!r}")
        if self.columns is not None and (
            isinstance(self.columns, str) or len(self.columns) not in (2, 3)
        ):
            raise InputError("columns must list the source, the target and, if any, the weight")

    def collect(self, parts: Iterable[Edges]) -> EdgeList:
        edges = EdgeList(self.parallel)
        for part in parts:
            edges.append(*part)
        return edges

    def build(self, edges: EdgeList, ids: Any, declared: bool | None) -> Graph:
        """Return the graph of these edges.

        `ids` are all its vertices, or None for those that the edges mention. `declared` says
        whether the file calls itself directed, and is None if it does not say.
        """
        directed = declared is not False and self.directed is not False
        kind = "directed" if (directed or self.directed) else "undirected"
        why = "as it declares no direction" if declared is None else "as it declares"
        self.reading.facts.append(f"{kind}, {why if self.directed is None else 'as asked'}")
        return Graph(*edges.into_rows(ids, directed), directed)

    def build_mixed(self, parts: Sequence[tuple[Edges, np.ndarray]], ids: Any) -> Graph:
        """As `build`, for parts that each come with a mask of their directed edges.

        If any edge is directed, so is the graph, and the undirected edges go both ways.
        """
        edges = self.collect(part for part, _ in parts)
        directed = any(flags.any() for _, flags in parts)
        if directed and self.directed is not False and not all(flags.all() for _, flags in parts):
            self.reading.facts.append("its undirected edges go both ways")
            for (sources, targets, weights), flags in parts:
                back = np.flatnonzero(~flags & (np.asarray(sources) != np.asarray(targets)))
                weights = None if weights is None else weights[back]
                edges.append(targets.take(back), sources.take(back), weights)
        return self.build(edges, ids, directed)


def as_ids(labels: Sequence[str]) -> Any:
    """Return labels as ids: integers if all are written as such, and otherwise Arrow strings."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return np.array(labels, np.int64)
    import pyarrow as pa

    return pa.array(labels, pa.string())


def ascending(ids: Any) -> Any:
    """Return ids as `build` takes them: numbers sorted and distinct, and names as they are."""
    return np.unique(ids) if isinstance(ids, np.ndarray) else ids


def whole_numbers(words: Sequence[str]) -> list[int] | None:
    """Return the words as whole numbers, or None if any is something else."""
    fit = all(re.fullmatch("[0-9]{1,30}", word) for word in words)
    return [int(word) for word in words] if fit else None


def require_count(found: int, declared: int, what: str) -> None:
    if found != declared:
        cause = "is cut short" if found < declared else "has been added to"
        raise InputError(
            f"the header declares {declared:,} {what}, and the file has {found:,}. "
            f"It {cause}, or the header is wrong."
        )
