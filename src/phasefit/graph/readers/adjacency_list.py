"""Adjacency lists, as NetworkX and Gephi write them: on each line a vertex and its neighbours."""

import re
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from phasefit.datasets.delimited import numbers, rows
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import Block, Line, open_text
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers.conventions import ends_in_dictionary
from phasefit.graph.readers.edge_list import IF_NAMED
from phasefit.graph.readers.request import Edges, Request, ascending
from phasefit.graph.storage import Graph


def read(source: Source, request: Request) -> Graph:
    reading, after = request.reading, request.text.skip_lines
    with open_text(source, reading) as text:
        content = (x for x in text.lines() if x.number > after and x.text.lstrip()[:1] not in "#%")
        first = [Line(number, start[:10_000]) for number, start in islice(content, 50)]
        if not first:
            raise InputError("it has no edges")
        for line in first:
            if ends_in_dictionary(line):
                raise line.error("this is NetworkX's multiline form. Use write_edgelist instead.")
        sample = "\n".join(line.text.strip() for line in first)
        # Blanks come last, since a name may hold them. They may follow a colon, as in "1: 2 3".
        found = next((separator for separator in ";,|" if separator in sample), " ")
        tabbed = "\t" in sample and re.search(r"[^\d\s]", sample)
        dialect = Dialect(request.text.separator or ("\t" if tabbed else found), decimal=".")
        colons = all(re.match(r"\s*[^\s:,;]+ ?:(\s|$)", line.text) for line in first)
        cells = [cell for line in first for cell in re.split(r"[\s;,|:]+", line.text)]
        named = not numbers.mostly_numbers(cells) if request.named is None else request.named
        reading.format = "an adjacency list"
        reading.facts.append(f"separated by {dialect.separator_name}")
        if named:
            reading.facts.append("vertices have names")
        edges, vertices = request.collect([]), []
        for part, listed, comments in text.map(after, partial(_parse, dialect, named, colons)):
            edges.append(*part)
            vertices.append(listed)
            reading.count_comments(comments)
    if named:
        import pyarrow as pa

        return request.build(edges, pa.chunked_array(vertices), None)
    return request.build(edges, ascending(np.concatenate(vertices)), None)


def _parse(dialect: Dialect, named: bool, colons: bool, block: Block) -> tuple[Edges, Any, int]:
    """Return the block's edges, its distinct vertices and its number of comments."""
    if colons:
        separator = dialect.separator.encode()
        data = re.sub(rb"(?m)^([^:\n]*):", lambda found: found[1] + separator, block.data)
        block = block._replace(data=data)
    cells, widths = rows.ragged(block, dialect, named)
    ids: Any = cells.names(0) if named else cells.ids(0, hint=IF_NAMED)
    filled = widths[widths > 0]
    starts = np.cumsum(filled) - filled
    sources = ids.take(np.repeat(starts, filled - 1))
    targets = ids.take(np.delete(np.arange(len(ids)), starts))
    return (
        (sources, targets, None),
        ids.unique() if named else np.unique(ids),
        int(np.sum(widths < 0)),
    )
