"""Measures which way of sending pieces is fastest on a transport, by their number and size.

A transport changes protocol where a message reaches a power of two. That falls on the piece's size
for separate sends, and on the total for the other two methods. So one layout is timed for each pair
of octaves (powers of two), of piece and of total. A message of 8 pieces of 100 bytes then uses the
method that won for pieces of 64 to 127 bytes and a total of 512 to 1,023.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from mpi4py import MPI

from phasefit.errors import InputError
from phasefit.placement import pingpong, ranks
from phasefit.placement.cases import METHODS
from phasefit.placement.messages import Message

# The smallest pieces timed have 2 to this power of bytes.
_SMALLEST_OCTAVE = 4
# All methods are timed this often, and then the close ones this often.
_FIRST_REPEATS, _FINAL_REPEATS = 3, 11
# A method that takes this multiple of the best one's time is not close.
_CLEAR_LOSS = 1.5


@dataclass(frozen=True)
class Calibration:
    """The fastest method, by the octave of a piece and the octaves from there to the total."""

    transport: str
    fastest: Mapping[tuple[int, int], str]

    def method(self, pieces: int, total_bytes: int) -> str:
        """Return the method for a layout, or for the nearest layout that was timed."""
        piece = _octave(total_bytes // pieces)
        cell = (piece, _octave(total_bytes) - piece)
        if cell not in self.fastest:
            cell = min(self.fastest, key=lambda at: 2 * abs(at[0] - piece) + abs(at[1] - cell[1]))
        return self.fastest[cell]


def calibrate(
    comm: MPI.Intracomm, *, max_pieces: int = 64, max_bytes: int = 8 << 20
) -> Calibration:
    """Time the transport between the first and the last rank. All call it, and get one result."""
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
    first_round = _relative_times(ends, messages, _FIRST_REPEATS)
    close = {name: messages[name] for name in METHODS if first_round[name] < _CLEAR_LOSS}
    final = _relative_times(ends, close, _FINAL_REPEATS) if len(close) > 1 else first_round
    return min(final, key=final.__getitem__)


def _relative_times(
    ends: MPI.Intracomm, messages: dict[str, Message], repeats: int
) -> dict[str, float]:
    """Return each method's median time over the best of the same repeat, alike on both ranks.

    Comparing within a repeat cancels drift.
    """
    times = np.array(list(pingpong.one_way_s(ends, messages, repeats).values()))
    ratios = np.median(times / times.min(axis=0), axis=1)
    return ends.bcast(dict(zip(messages, ratios / ratios.min(), strict=True)))


def _octave(number: int) -> int:
    return max(number, 1).bit_length() - 1
