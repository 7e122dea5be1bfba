"""What publishers add to an edge list: comments, bipartite ids, and columns of their own.

# Undirected graph       SNAP's direction, and its counts
# Nodes: 4 Edges: 3
% bip unweighted         KONECT's kind of graph, and its edges, sources and targets
% 3 2 2
1,2,Undirected           Gephi's column "Type"
1 2 {'weight': 0.5}      NetworkX's attributes
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasefit.datasets.delimited.layout import Layout
from phasefit.datasets.delimited.rows import Rows
from phasefit.datasets.delimited.text import Line
from phasefit.datasets.reading import listed
from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.columns import Columns
from phasefit.graph.readers.request import Request, require_count, whole_numbers
from phasefit.graph.storage.edge_list import EdgeList, require_room

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_SNAP_KIND = re.compile(r"(?i)[#%]\s*(?:an? )?(un)?directed(\s*$|( \w+)? (multi)?(graph|network))")
_SNAP_SIZES = re.compile(r"(?i)#\s*Nodes:\s*([0-9]{1,30}),?\s+Edges:\s*([0-9]{1,30})")
_KONECT_KIND = re.compile(r"%\s*(sym|asym|bip)(?:[\s,]+(\w+))?\s*$")


@dataclass
class Declared:
    """What the comments above the edges say."""

    publisher: str = ""
    directed: bool | None = None
    num_edges: int = 0
    sides: Sequence[int] = ()  # KONECT's numbers of sources and of targets.
    bipartite: bool = False
    says_bipartite: bool = False  # In prose, which leaves open how the sides are numbered.
    weights: str | None = None  # KONECT's word for the third column.

    @classmethod
    def from_comments(cls, comments: Sequence[Line]) -> "Declared":
        found = cls()
        for text in (line.text.strip() for line in comments[:100]):
            found.says_bipartite |= bool(re.search(r"(?i)\b(bipartite|two-mode)\b", text))
            if found.directed is None and (kind := _SNAP_KIND.match(text)):
                found.publisher, found.directed = "SNAP", not kind[1]
            elif sizes := _SNAP_SIZES.match(text):
                found.publisher, found.num_edges = "SNAP", int(sizes[2])
                require_room(int(sizes[1]), found.num_edges, False, "the declared graph")
            elif kind := _KONECT_KIND.match(text):
                found = cls(
                    "KONECT", kind[1] == "asym", bipartite=kind[1] == "bip", weights=kind[2]
                )
            elif found.publisher == "KONECT" and not found.sides:
                counts = whole_numbers(text[1:].replace(",", " ").split()) or []
                if len(counts) == 3:
                    found.num_edges, *found.sides = counts
                    require_room(
                        sum(counts[1 : 2 + found.bipartite]), counts[0], False, "the declared graph"
                    )
        return found

    def check_count(self, edges: EdgeList, request: Request) -> None:
        """Refuse fewer edges than are declared. More are usual, as SNAP may list each both ways."""
        # KONECT's count for "positive" weights includes the repeats that a weight stands for.
        if len(edges) < self.num_edges and self.weights != "positive":
            require_count(len(edges), self.num_edges, "edges")
        if self.num_edges and len(edges) != self.num_edges:
            request.reading.facts.append(
                f"{len(edges):,} edges where {self.num_edges:,} are declared"
            )

    def ids(self, edges: EdgeList) -> np.ndarray | None:
        """Return KONECT's vertices, which count from 1 and include isolated ones, or else None."""
        if not self.sides or not len(edges.sources):
            return None
        size = sum(self.sides) if self.bipartite else max(self.sides)
        fit = all(1 <= end.min() <= end.max() <= size for end in (edges.sources, edges.targets))
        return np.arange(1, size + 1) if fit else None


def separate_sides(
    edges: EdgeList, request: Request, names: Sequence[str], declared: Declared
) -> None:
    """If the list is bipartite, shift the targets' ids past the sources', in place.

    Each side of such a list numbers its own vertices, so source 1 is not target 1.
    """
    sources, targets = edges.sources, edges.targets
    if not (declared.bipartite if request.bipartite is None else request.bipartite):
        doubt = declared.says_bipartite or choose.names_two_kinds(*names)
        if doubt and request.bipartite is None and np.isin(sources, targets).any():
            raise InputError(
                "its sources and targets seem to be of two kinds, and share numbers. Say whether "
                "each kind counts by itself with the bipartite option (--bipartite or "
                "--no-bipartite)."
            )
        return
    if len(sources) < len(edges) or request.named:
        raise InputError("only numbered vertices can be parted by the bipartite option")
    shift = max([int(sources.max()), *declared.sides[:1]]) + 1 - min(int(targets.min()), 1)
    if shift + int(targets.max()) >= 2**63:
        raise InputError(
            "its ids are too large to be parted into the two sides of a bipartite graph"
        )
    edges.targets = np.add(targets, shift, dtype=np.int64)
    request.reading.facts.append(f"bipartite, with {shift:,} added to each target's id")


def gephi_column(layout: Layout) -> int | None:
    """Return the column in which Gephi says whether each edge is directed, or None."""
    for column in choose.matching("type", layout.names):
        if any(cell.lower() in ("directed", "undirected") for cell in layout.column(column)):
            return column
    return None


def are_directed(found: Rows, column: int) -> np.ndarray:
    """Return the mask of the rows that Gephi's column marks as directed, or leaves empty."""
    import pyarrow.compute as pc

    words = pc.utf8_lower(found.columns[column])
    known = np.asarray(pc.match_substring_regex(words, "^((un)?directed)?$"))
    found.refuse(~known, "the Type is neither Directed nor Undirected. Mend it, or use --directed.")
    return np.asarray(pc.not_equal(words, "undirected"))


class Attributes:
    """Replaces the dictionary that ends a line of NetworkX's by the edge's weight, or by 1."""

    def __init__(self, key: str, others: Sequence[str]) -> None:
        self.key, self._others, self._found = key, others, False
        # The key is looked for outside strings and inner dictionaries.
        skipped = rf"""(?:{_STRING}|\{{[^{{}}\n]*+\}}|[^'"{{}}\n]++)*?"""
        value = r"(?:np\.\w+\(|Decimal\(')?([^,'})\n]*+)"
        self._weight = re.compile(rf"\{{{skipped}{re.escape(repr(key))}: {value}.*".encode())

    @classmethod
    def of(cls, lines: Sequence[Line], columns: Columns) -> "Attributes | None":
        """Return the rewriter for a file whose first lines end in dictionaries, or else None."""
        if not any(map(ends_in_dictionary, lines[:3])):
            return None
        if columns:
            asked = str(columns[-1])
            return cls("weight" if asked.isdecimal() else asked, [])
        keys = {key for line in lines for key in re.findall(r"'(\w+)': ", line.text)}
        return cls("weight", sorted(keys - {"weight"}))

    def rewrite(self, data: bytes) -> bytes:
        if b"{" not in (data := data.replace(b"{}", b"1")):
            return data
        data, count = self._weight.subn(lambda found: found[1], data)
        self._found |= count > 0
        return re.sub(rb"\{'.*", b"1", data)

    def rewrite_line(self, line: Line) -> Line:
        return Line(line.number, self.rewrite(line.text.encode()).decode())

    def finish(self, edges: EdgeList, request: Request) -> None:
        """Record the attributes that were left out, and drop the weights if no edge had one."""
        if self._others:
            request.reading.left_out.append(f"the edges' attributes {listed(self._others)}")
        if not self._found and self.key != "weight":
            raise InputError(f"no edge has the attribute {self.key!r}")
        if not self._found and request.parallel in ("min", "max"):
            request.reading.facts.append("no edge has a weight")
            edges.weights = None


def ends_in_dictionary(line: Line) -> bool:
    return re.search(r"[ \t,;|]\{('.*)?\}\s*$", line.text[:2000]) is not None
