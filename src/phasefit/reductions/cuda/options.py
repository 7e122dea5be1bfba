"""The user's options for a GPU plan, and the limits on registers and shared memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from phasefit.reductions.options import BackEndOptions

WARP = 32
# Plans keep this many threads on each multiprocessor: 16 warps, which hide the memory's latency.
RESIDENT_THREADS = 512
BLOCK_SIZES: tuple[int, ...] = (128, 256, 512)
_RESERVED_SHARED_BYTES = 1024  # The driver takes this from each block.
_PADDING_BYTES = 512

_SIZES: Mapping[str, Sequence[Any]] = {
    "threads": ("auto", *BLOCK_SIZES, 64, 32),
    "rows_per_thread": (8, 4, 2, 1),
    "patch": (8, 4, 2, 1),
    "tile": (8, 4, 2, 1),
}


@dataclass(frozen=True)
class Options(BackEndOptions):
    """The sizes other than `threads` are upper limits. Each switch turns one optimisation off."""

    DEVICE, VALUES = "GPU", _SIZES

    threads: int | str = "auto"
    rows_per_thread: int = 8
    patch: int = 8
    tile: int = 8
    staging: bool = True
    prefetch: bool = True
    shared_parameters: bool = True
    thread_copies: bool = True
    block_copies: bool = True
    ownership: bool = True
    narrow_partials: bool = True
    unroll: bool = True


class RegisterBudget(NamedTuple):
    """Limits on what a thread keeps in registers."""

    object_bytes: int  # For its copies of small reduction objects.
    patch_bytes: int  # For the patches that it keeps from one tile of rows to the next.
    prefetched_words: int
    side: int  # The longest side of a patch or a register tile.
    unrolled_statements: int
    capped: bool = True  # Whether the compiler must leave room for RESIDENT_THREADS.


# These are tried in order until ptxas spills nothing. The last gives up occupancy, which costs less
# than spilling.
REGISTER_BUDGETS = (
    RegisterBudget(192, 256, 32, 8, 1024),
    RegisterBudget(64, 256, 8, 8, 1024),
    RegisterBudget(64, 128, 8, 4, 1024),
    RegisterBudget(48, 64, 8, 4, 128),
    RegisterBudget(48, 16, 0, 2, 16),
    RegisterBudget(192, 256, 32, 8, 1024, capped=False),
)


def shared_room(threads: int, shared_bytes_per_block: int) -> int:
    """Return the bytes of shared memory that a block may take if RESIDENT_THREADS are to fit."""
    per_multiprocessor = shared_bytes_per_block + _RESERVED_SHARED_BYTES
    blocks = RESIDENT_THREADS // threads
    return per_multiprocessor // blocks - _RESERVED_SHARED_BYTES - _PADDING_BYTES
