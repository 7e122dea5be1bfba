"""Pajek's .net files: `*Vertices COUNT` and their labels, then sections of edges.

`*Arcs` are directed and `*Edges` are not. With `list` after either, a line has a vertex and all its
neighbours. `*Matrix` has a row of weights for each vertex. Vertices count from 1.
"""

import re
from array import array

import numpy as np

from phasefit.datasets.delimited import rows
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import Block, Line, open_text
from phasefit.datasets.reading import Reading
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers.request import Request, as_ids, ascending, whole_numbers
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import require_room

_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_MAX_TITLE_LINES = 20
_VERTEX = re.compile(r'^\s*([0-9]{1,30})(?:\s+(?:"(.*?)"(?=\s|$)|(\S+)))?')


class _Network:
    """The vertices and edges that have been read so far."""

    def __init__(self, line: Line, reading: Reading) -> None:
        sizes = whole_numbers(line.text.split(maxsplit=4)[1:])
        if not sizes or len(sizes) > 2:
            raise line.error("expected the number of vertices")
        require_room(sizes[0], 0, False, "the declared graph")
        # A two-mode network numbers its second side after its first, so the ids stay apart.
        self.size, self.first_side = sizes[0], sizes[1] if len(sizes) > 1 else 0
        self.reading, self.section = reading, "*vertices"
        self.labels: dict[int, str] = {}
        self.ends, self.weights, self.directed = array("q"), array("d"), array("b")
        self.weighted, self.matrix_row = False, 0

    def add_plain_block(self, block: Block) -> bool:
        """Add a whole block, or return False unless it has only edges of two or three numbers."""
        width = len(block.data[: block.data.index(b"\n")].split(maxsplit=3))
        if self.section not in ("*arcs", "*edges") or width not in (2, 3) or b"*" in block.data:
            return False
        types = dict(enumerate(["int64", "int64", "float64"][:width]))
        try:
            found, _ = rows.parse(
                block, rows.RowFormat(Dialect(comment_marks="", decimal="."), width, types)
            )
            ends = np.stack([found.ids(end, self.size) - 1 for end in (0, 1)], axis=1)
            weights = found.weights(2) if width == 3 else np.ones(len(ends))
        except InputError:
            return False
        self.ends.frombytes(ends.astype(np.int64).tobytes())
        self.weights.frombytes(weights.astype(np.float64).tobytes())
        self.directed.frombytes(bytes([self.section == "*arcs"]) * len(ends))
        self.weighted |= width == 3
        return True

    def add_line(self, line: Line) -> None:
        start = line.text.lstrip()[:1]
        if start in "%":
            self.reading.count_comments(1)
        elif start == "*":
            self.section, self.matrix_row = line.text.split(maxsplit=1)[0].lower(), 0
            if self.section == "*network":
                raise line.error("a second network starts here. Save each in its own file.")
            if self.section not in _SECTIONS:  # A project holds partitions and vectors too.
                self.reading.left_out.append(f"the section on line {line.number}")
                self.section = ""
        elif self.section:
            try:
                self._parse_line(self.section, line)
            except (ValueError, IndexError):
                raise line.error(
                    f"expected a line of {self.section}, with vertices from 1 to {self.size:,}"
                ) from None

    def _parse_line(self, section: str, line: Line) -> None:
        if section == "*vertices":
            number, quoted, bare = _VERTEX.findall(line.text)[0]
            self.labels[self._vertex(number)] = quoted or bare
            return
        words, directed = line.text.split(), section.startswith("*arcs")
        if words[0].endswith(":"):  # The number of a relation.
            del words[0]
        if section == "*matrix":
            if len(words) != self.size - self.first_side or self.matrix_row == self.size:
                raise ValueError
            for column, value in enumerate(map(float, words), self.first_side):
                if value:
                    self._add(self.matrix_row, column, value, not self.first_side)
            self.matrix_row += 1
        elif section.endswith("list"):
            for word in words[1:]:
                self._add(self._vertex(words[0]), self._vertex(word), None, directed)
        else:  # Words such as `c Blue` say how the edge is drawn.
            has_weight = len(words) > 2 and not re.fullmatch("[a-z]{1,4}[12]?", words[2])
            has_weight |= words[2:3] in (["nan"], ["inf"])
            weight = float(words[2]) if has_weight else None
            self._add(self._vertex(words[0]), self._vertex(words[1]), weight, directed)

    def _vertex(self, word: str) -> int:
        if not 1 <= int(word) <= self.size:
            raise ValueError
        return int(word) - 1

    def _add(self, source: int, target: int, weight: float | None, directed: bool) -> None:
        self.ends.extend((source, target))
        self.weights.append(1 if weight is None else weight)
        self.directed.append(directed)
        self.weighted |= weight is not None


def read(source: Source, request: Request) -> Graph:
    request.reading.format = "Pajek"
    with open_text(source, request.reading) as text:
        head = text.content("%", _MAX_TITLE_LINES)
        start = next((x for x in head if x.text.lower().lstrip().startswith("*vertices")), None)
        if start is None:
            raise InputError("it does not start with a line of *Vertices")
        titles = (x for x in head if x < start and not x.text.lstrip().startswith("*"))
        request.reading.left_out += [f"the title on line {line.number}" for line in titles]
        network = _Network(start, request.reading)
        for block in text.map(start.number, lambda block: block):
            if not network.add_plain_block(block):
                for line in block.lines():
                    network.add_line(line)
    return _build(network, request)


def _build(network: _Network, request: Request) -> Graph:
    labels = set(network.labels.values()) - {""}
    ids = np.arange(1, network.size + 1)
    if labels and len(labels) == network.size and "\ufffd" not in "".join(labels):
        ids = as_ids([network.labels[vertex] for vertex in range(network.size)])
        request.reading.facts.append("vertices go by their labels")
    elif labels:
        why = "not UTF-8" if len(labels) == network.size else "missing or repeated"
        request.reading.left_out.append(f"the vertices' labels, as some are {why}")
    ends = np.array(network.ends, np.int64)
    weights = np.array(network.weights) if network.weighted else None
    edges = ids.take(ends[::2]), ids.take(ends[1::2]), weights
    # Pajek itself writes both headings and leaves one empty, so only the edges tell.
    return request.build_mixed([(edges, np.array(network.directed, bool))], ascending(ids))
