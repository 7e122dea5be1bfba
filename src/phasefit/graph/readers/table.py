"""Lines of one edge each, which every text format but METIS comes down to."""

from dataclasses import dataclass, field

import numpy as np

from phasefit.graph.readers.fields import Dialect, Fields
from phasefit.graph.readers.text import Text
from phasefit.graph.storage.edge_list import EdgeList


@dataclass(frozen=True)
class Layout:
    columns: tuple[int, ...]  # The positions of the source, the target and, if any, the weight.
    width: int
    dialect: Dialect = field(default_factory=Dialect)
    last_id: int | None = None  # Where a header declares the ids 1 to this.
    letter: str | None = None  # What every line starts with.

    def parse(self, fields: Fields) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        starts = rows(fields, self.width, max(self.columns) + 1, self.dialect)
        if self.letter:
            others = ~fields.are_letter(starts, self.letter)
            fields.refuse(starts, others, f"expected an edge, which starts with {self.letter!r}")
        sources, targets = (fields.ids(starts + end, self.last_id) for end in self.columns[:2])
        weights = fields.weights(starts + self.columns[2]) if len(self.columns) > 2 else None
        return sources, targets, weights


def read_edges(text: Text, after: int, layout: Layout) -> EdgeList:
    """The edges on the lines that follow line number `after`."""
    edges = EdgeList()
    for block in text.blocks(after, layout.dialect, layout.parse):
        edges.append(*block)
    return edges


def rows(fields: Fields, width: int, needed: int, dialect: Dialect) -> np.ndarray:
    """The first field of each line that has any, once all have the columns that they should."""
    starts, widths = fields.starts, fields.widths
    if widths.min() == width == widths.max():
        return starts
    fields.refuse_spreadsheet_errors()
    starts, widths = starts[widths > 0], widths[widths > 0]
    # Between blanks an empty cell leaves no trace, and would shift the cells after it.
    least = width if dialect.separator == " " else needed
    wrong = (widths < least) | (widths > width)
    if wrong.any():
        separator = "blanks" if dialect.separator == " " else repr(dialect.separator)
        problem = f"expected {width} columns separated by {separator}, found {widths[wrong][0]}"
        fields.refuse(starts, wrong, problem)
    return starts
