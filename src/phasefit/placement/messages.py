"""Several pieces of memory sent and received as one message, in one of three ways."""

from collections.abc import Sequence
from typing import Any, Protocol

from mpi4py import MPI

from phasefit.errors import InputError
from phasefit.placement.buffers import Allocator
from phasefit.placement.cases import METHODS

_LONGEST_BYTES = 2**31 - 1
_staging = Allocator()


class Chooser(Protocol):
    def method(self, pieces: int, total_bytes: int) -> str: ...


class Message:
    """Contiguous buffers, bound once and then sent or received as often as wanted.

    `method` is a calibration, or one of METHODS. The two ends must have the same method and
    pieces of the same sizes.
    """

    def __init__(self, comm: MPI.Comm, pieces: Sequence[Any], method: Chooser | str) -> None:
        self._datatype: MPI.Datatype | None = None
        self._comm = comm
        self._status = MPI.Status()
        # Holding the views keeps the pieces alive and in place.
        views = [_view(index, piece) for index, piece in enumerate(pieces)]
        self._views = [view for view in views if view.nbytes] or [MPI.buffer(bytearray())]
        self._writable = not any(view.readonly for view in self._views)
        self.total_bytes = sum(view.nbytes for view in views)
        if self.total_bytes > _LONGEST_BYTES:
            raise InputError(f"a message holds less than 2 GiB, not {self.total_bytes:,} bytes")
        if not isinstance(method, str):
            method = method.method(len(self._views), self.total_bytes)
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        self.method = method if len(self._views) > 1 else "separate"

        # What goes over the wire: a first message, and for separate sends the rest.
        self._first: list[Any] = [self._views[0], MPI.BYTE]
        self._first_bytes = self._views[0].nbytes
        self._rest = [[view, MPI.BYTE] for view in self._views[1:]]
        self._packed = None
        if self.method != "separate":
            self._extent, self._datatype = _describe(self._views)
            self._first, self._rest = [self._extent, 1, self._datatype], []
            self._first_bytes = self.total_bytes
        if self.method == "packed":
            self._packed = MPI.buffer(_staging.zeros(self.total_bytes))
            self._first = [self._packed, MPI.PACKED]

    def __del__(self) -> None:
        if self._datatype is not None:
            self._datatype.free()

    def send(self, dest: int, tag: int = 0) -> None:
        """Return once the pieces may be written again."""
        comm = self._comm
        if self._packed is not None:
            assert self._datatype is not None
            self._datatype.Pack(self._extent, self._packed, 0, comm)
        if self._rest:
            parts = (self._first, *self._rest)
            MPI.Request.Waitall([comm.Isend(part, dest, tag) for part in parts])
        else:
            comm.Send(self._first, dest, tag)

    def receive(self, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG) -> int:
        """Fill the pieces, and return the rank that sent them."""
        if not self._writable:
            raise InputError("a piece is read-only, so this message can only be sent")
        comm, status = self._comm, self._status
        comm.Recv(self._first, source, tag, status)
        source, received_bytes = status.source, status.count
        if source == MPI.PROC_NULL:
            return source
        if self._rest and received_bytes == self._first_bytes:
            # The first piece settles whose message this is.
            tag, statuses = status.tag, [MPI.Status() for _ in self._rest]
            MPI.Request.Waitall([comm.Irecv(part, source, tag) for part in self._rest], statuses)
            received_bytes += sum([status.count for status in statuses])
        if received_bytes != self.total_bytes:
            raise InputError(
                f"rank {source} sent {received_bytes} bytes, where {self.total_bytes} were "
                "expected. Both ends need pieces of the same sizes, and the same method."
            )
        if self._packed is not None:
            assert self._datatype is not None
            self._datatype.Unpack(self._packed, 0, self._extent, comm)
        return source


def _view(index: int, piece: Any) -> MPI.buffer:
    try:
        view = memoryview(piece)
    except (TypeError, ValueError) as error:
        raise InputError(f"piece {index} is not a buffer: {error}") from error
    if not view.c_contiguous or view.format == "O":
        raise InputError(f"piece {index} must be plain data, contiguous and in C order")
    return MPI.buffer(view)


def _describe(views: Sequence[MPI.buffer]) -> tuple[MPI.buffer, MPI.Datatype]:
    """Return the memory from the lowest piece to the highest, and the pieces' datatype in it."""
    low = min(view.address for view in views)
    high = max(view.address + view.nbytes for view in views)
    lengths, offsets = [view.nbytes for view in views], [view.address - low for view in views]
    datatype = MPI.BYTE.Create_hindexed(lengths, offsets).Commit()
    return MPI.buffer.fromaddress(low, high - low), datatype
