"""Programs that know nothing of hugepages, for placement.py to run under each allocator.

Each prints one number, but for `pieces`, which times phasefit's own messages.
"""

import ctypes
import json
import os
import random
import statistics
import sys
import time
from pathlib import Path

MIB = 1 << 20

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.malloc.argtypes = [ctypes.c_size_t]
libc.free.argtypes = [ctypes.c_void_p]


def _memory_bytes(field: str) -> int:
    words = Path("/proc/self/smaps_rollup").read_text().split()
    return int(words[words.index(f"{field}:") + 1]) << 10


def _filled(size: int) -> int:
    return ctypes.memset(libc.malloc(size), 1, size)


def churn(rounds: int) -> float:
    """Milliseconds to allocate, fill and free buffers of 8 to 64 MiB, from a cold start."""
    sizes = random.Random(0).choices(range(8 * MIB, 64 * MIB), k=rounds)
    start = time.perf_counter()
    for size in sizes:
        libc.free(_filled(size))
    return (time.perf_counter() - start) * 1e3


def first_fill(size: int) -> float:
    """Milliseconds to fill a new buffer."""
    start = time.perf_counter()
    _filled(size)
    return (time.perf_counter() - start) * 1e3


def sparse(size: int) -> float:
    """MiB resident, the interpreter's included, 2 s after touching a byte in every 2 MiB."""
    address = libc.malloc(size)
    for offset in range(0, size, 2 * MIB):
        ctypes.memset(address + offset, 1, 1)
    time.sleep(2)
    return _memory_bytes("Rss") / MIB


def dense(size: int) -> float:
    """The percentage of a buffer in hugepages, 2 s after it was filled."""
    _filled(size)
    time.sleep(2)
    return min(100, 100 * _memory_bytes("AnonHugePages") / size)


def forked(size: int) -> float:
    """The same, 2 s after the buffer was rewritten while a child shared it."""
    address = _filled(size)
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.close(writer)
        os.read(reader, 1)
        os._exit(0)
    ctypes.memset(address, 2, size)
    time.sleep(2)
    return min(100, 100 * _memory_bytes("AnonHugePages") / size)


def registration(size: int) -> float:
    """Microseconds to pin a buffer through io_uring, 50 ms after it was filled."""
    from phasefit.placement.registration import Ring

    with Ring() as ring:
        address = _filled(size)
        time.sleep(0.05)
        return statistics.median(ring.registration_s(address, size) for _ in range(9)) * 1e6


def echo(size: int) -> float | None:
    """Microseconds one way, in a ping-pong of a NumPy array between two ranks."""
    import numpy as np
    from mpi4py import MPI

    comm, message, times = MPI.COMM_WORLD, np.ones(size, np.uint8), []
    for _ in range(200):
        start = time.perf_counter()
        for sender in (0, 1):
            (comm.Send if comm.rank == sender else comm.Recv)(message, 1 - comm.rank)
        times.append(time.perf_counter() - start)
    return statistics.median(times) / 2 * 1e6 if comm.rank == 0 else None


def pieces(quick: int) -> str | None:
    """Microseconds one way by each method, for layouts that the calibration did not measure."""
    from mpi4py import MPI

    from phasefit.placement import Message, calibrate, pingpong
    from phasefit.placement.cases import METHODS

    comm, rows = MPI.COMM_WORLD, []
    calibration = calibrate(comm, max_bytes=1024) if quick else calibrate(comm)
    methods = {"calibrated": calibration} | {method: method for method in METHODS}
    for count in (8,) if quick else (3, 8, 32):
        for size in (64,) if quick else (8, 64, 300, 1024, 3000, 4096, 20_000, 65_536, 200_000):
            pieces = pingpong.scattered(count, size)
            messages = {name: Message(comm, pieces, method) for name, method in methods.items()}
            for method, times in pingpong.one_way_s(comm, messages, 11).items():
                rows.append((f"{count} × {size} B", method, statistics.median(times) * 1e6))
    return json.dumps(rows) if comm.rank == 0 else None


if __name__ == "__main__":
    figure = globals()[sys.argv[1]](int(sys.argv[2]))
    if figure is not None:
        print(figure)
