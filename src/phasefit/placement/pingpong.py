"""Timing messages between two ranks, and naming what carried them."""

import os
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from mpi4py import MPI
from numpy.typing import NDArray

from phasefit.errors import InputError
from phasefit.placement.buffers import Allocator
from phasefit.placement.messages import Message

Key = TypeVar("Key")

# One timing has as many round trips as take about this long.
_BATCH_S = 0.0004
_BTL_NAMES = {"sm": "shared memory", "vader": "shared memory", "tcp": "TCP"}


@contextmanager
def pair(comm: MPI.Intracomm) -> Iterator[MPI.Intracomm]:
    """Yield a communicator of the first rank and the last, which is null on the others.

    Those two are the likeliest to be on different nodes.
    """
    if comm.size < 2:
        raise InputError("timing messages takes two ranks. Start the program with mpirun -n 2.")
    ends = comm.Split(0 if comm.rank in (0, comm.size - 1) else MPI.UNDEFINED)
    try:
        yield MPI.Intracomm(ends)
    finally:
        ends.free()


def transport(ends: MPI.Intracomm) -> str:
    """Return a description of the transport, from Open MPI's settings. MPI does not report it."""
    vendor, version = MPI.get_vendor()
    hosts = ends.allgather(MPI.Get_processor_name())
    where = "within a node" if hosts[0] == hosts[1] else "between nodes"
    pml = os.environ.get("OMPI_MCA_pml")  # noqa: SIM112
    btls = [btl for btl in os.environ.get("OMPI_MCA_btl", "").split(",") if btl != "self"]  # noqa: SIM112
    carrier = "default transport"
    if vendor == "Open MPI" and pml == "ob1" and len(btls) == 1 and btls[0] in _BTL_NAMES:
        carrier = _BTL_NAMES[btls[0]]
    elif vendor == "Open MPI" and pml == "ucx":
        carrier = f"UCX ({os.environ.get('UCX_TLS', 'its default transport')})"
    return f"{vendor} {'.'.join(map(str, version))}, {carrier} {where}"


def one_way_s(
    ends: MPI.Intracomm, messages: Mapping[Key, Message], repeats: int
) -> dict[Key, list[float]]:
    """Return each message's one-way time in each repeat. They take turns, to share any drift."""
    rounds = {}
    for key, message in messages.items():
        _bounce(ends, message, 1)
        rounds[key] = ends.bcast(max(1, round(_BATCH_S / (2 * _bounce(ends, message, 2)))))
    times: dict[Key, list[float]] = {key: [] for key in messages}
    # Each message leaves the caches in its own state, so the order is shuffled.
    order = random.Random(0)
    for _ in range(repeats):
        for key in order.sample(list(messages), len(messages)):
            _bounce(ends, messages[key], 1 + rounds[key] // 4)
            times[key].append(_bounce(ends, messages[key], rounds[key]))
    return times


def scattered(count: int, piece_bytes: int) -> list[NDArray]:
    """Return pieces with gaps between them, so that MPI cannot treat them as one."""
    allocator = Allocator()
    pieces = [allocator.zeros(piece_bytes + 1)[:-1] for _ in range(count)]
    for piece in pieces:
        piece.fill(1)
    return pieces


def _bounce(ends: MPI.Intracomm, message: Message, rounds: int) -> float:
    peer = 1 - ends.rank
    first, second = (message.send, message.receive) if peer else (message.receive, message.send)
    start = time.perf_counter()
    for _ in range(rounds):
        first(peer)
        second(peer)
    return (time.perf_counter() - start) / (2 * rounds)
