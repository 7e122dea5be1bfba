"""Which way of sending pieces is fastest on this transport, by their number and size.

A transport changes protocol where a message reaches a power of two. That falls on the piece's
size for separate sends, and on the total for the other two. So the sweep measures one layout for
each pair of octaves, of piece and of total, and a message is judged by the pair that it is in.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from mpi4py import MPI

from phasefit.errors import InputError
from phasefit.placement import pingpong, ranks
from phasefit.placement.cases import METHODS
from phasefit.placement.messages import Message

_SMALLEST_OCTAVE = 4
_HEAT_REPEATS, _FINAL_REPEATS = 3, 11
_CLEAR_LOSS = 1.5


@dataclass(frozen=True)
class Calibration:
    """The fastest method, by the octave of a piece and the octaves from there to the total."""

    transport: str
    fastest: Mapping[tuple[int, int], str]

    def method(self, pieces: int, total_bytes: int) -> str:
        """The method for a layout; beyond the sweep, that of the nearest layout in it."""
        piece = _octave(total_bytes // pieces)
        cell = (piece, _octave(total_bytes) - piece)
        if cell not in self.fastest:
            cell = min(self.fastest, key=lambda at: 2 * abs(at[0] - piece) + abs(at[1] - cell[1]))
        return self.fastest[cell]


def calibrate(
    comm: MPI.Intracomm, *, max_pieces: int = 64, max_bytes: int = 8 << 20
) -> Calibration:
    """Sweep the transport between the first and last rank. All call it, and get the same result."""
    cells = [
        (piece, count)
        for count in range(1, _octave(max_pieces) + 1)
        for piece in range(_SMALLEST_OCTAVE, _octave(max_bytes) - count)
    ]
    with ranks.together(comm) as group:
        group.require_same(max_pieces=max_pieces, max_bytes=max_bytes)
        if not cells:
            raise InputError("a calibration needs max_pieces of 2 and max_bytes of 64, or more")
        with pingpong.pair(comm) as ends:
            name = pingpong.transport(ends) if ends else ""
            fastest = {cell: _fastest(ends, *cell) for cell in cells if ends}
        return group.gather(Calibration(name, fastest))[0]


def _fastest(ends: MPI.Intracomm, piece_octave: int, count_octave: int) -> str:
    middle_bytes = 11 * 2**piece_octave // 8
    pieces = pingpong.scattered(2**count_octave, middle_bytes)
    messages = {method: Message(ends, pieces, method) for method in METHODS}
    heats = _slowness(ends, messages, _HEAT_REPEATS)
    close = {name: messages[name] for name in METHODS if heats[name] < _CLEAR_LOSS}
    final = _slowness(ends, close, _FINAL_REPEATS) if len(close) > 1 else heats
    return min(final, key=final.__getitem__)


def _slowness(ends: MPI.Intracomm, messages: dict[str, Message], repeats: int) -> dict[str, float]:
    """Times against the best of the same repeat, which cancels drift. The same on both ranks."""
    times = np.array(list(pingpong.one_way_s(ends, messages, repeats).values()))
    ratios = np.median(times / times.min(axis=0), axis=1)
    return ends.bcast(dict(zip(messages, ratios / ratios.min(), strict=True)))


def _octave(number: int) -> int:
    return max(number, 1).bit_length() - 1
