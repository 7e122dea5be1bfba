"""The whole language of `@reduction`'s loops, and its lowering to real scalar IR.

It is the plain subset of `statements` with dialects on top, each a subclass of the one before:
`complex_numbers`, `mixed`, `arrays` and `jitted`.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from phasefit.translate import ir
from phasefit.translate.arrays.tensors import Notes, StartAgain
from phasefit.translate.jitted import WithJitted
from phasefit.translate.mixed import without_cases
from phasefit.translate.source import Source
from phasefit.translate.statements import Kind, lower_with_types
from phasefit.translate.values import View


@dataclass(frozen=True)
class Listed(ir.Array):
    """A list or a tuple, which is indexed like an array and has other operators."""


@dataclass(frozen=True)
class Bytes(Listed):
    """A `bytes` object. It is stored as uint8, and its items are Python ints."""


class Language(WithJitted):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._bytes: set[str] = set()

    def load(self, element: View) -> ir.Expr:
        value = super().load(element)
        is_byte = element.array in self._bytes
        return replace(self.cast(value, ir.INT), weak=True) if is_byte else value

    def view(self, stem: str, kind: ir.Array) -> View:
        view = super().view(stem, ir.Array(kind.dtype, kind.shape))
        if isinstance(kind, Listed):
            self.sequences.add(view.array)
        if isinstance(kind, Bytes):
            self._bytes.add(view.array)
        return view

    def loop(self) -> ir.For:
        """The loop with which the function begins."""
        loop = next(node for node in self.block if isinstance(node, ir.For))
        return without_cases(replace(loop, body=(*self.row_arrays, *loop.body)))


def lower_loop(source: Source, kinds: Mapping[str, Kind], notes: Notes) -> Language:
    """Lower a function for arguments of these kinds.

    `notes` has the arguments of the call at hand, and receives what is assumed about their sizes.
    """
    while True:
        with contextlib.suppress(StartAgain):
            return lower_with_types(Language, source, kinds, True, notes)
