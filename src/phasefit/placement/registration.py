"""Pinning a buffer through io_uring, which stands in for `ibv_reg_mr` where there is no adapter.

Both walk the buffer's pages and pin them for the long term. An adapter must also be sent their
addresses, which this leaves out.
"""

import ctypes
import errno
import os
import time
from typing import Self

from phasefit.errors import DeviceError

TRANSPORT = "io_uring (stand-in for an adapter)"

# The same on every architecture.
_SYS_SETUP, _SYS_REGISTER = 425, 427
_REGISTER_BUFFERS, _UNREGISTER_BUFFERS = 0, 1
_PARAMETERS_BYTES = 120


class PinningLimitError(DeviceError):
    """More than RLIMIT_MEMLOCK allows."""


class Ring:
    """An io_uring that is never used for I/O."""

    def __init__(self) -> None:
        self._syscall = ctypes.CDLL(None, use_errno=True).syscall
        parameters = ctypes.create_string_buffer(_PARAMETERS_BYTES)
        self._file = self._call(_SYS_SETUP, 1, ctypes.addressof(parameters))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self._file)

    def registration_s(self, address: int, size_bytes: int) -> float:
        """Register a buffer and release it. Returns the time that registering took."""
        extent = (ctypes.c_size_t * 2)(address, size_bytes)
        start = time.perf_counter()
        self._call(_SYS_REGISTER, self._file, _REGISTER_BUFFERS, ctypes.addressof(extent), 1)
        elapsed = time.perf_counter() - start
        self._call(_SYS_REGISTER, self._file, _UNREGISTER_BUFFERS, 0, 0)
        return elapsed

    def _call(self, *arguments: int) -> int:
        result = self._syscall(*map(ctypes.c_long, arguments))
        if result >= 0:
            return result
        if ctypes.get_errno() == errno.ENOMEM:
            raise PinningLimitError("the buffer is more than may be pinned. Raise `ulimit -l`.")
        raise DeviceError(f"io_uring is not usable here: {os.strerror(ctypes.get_errno())}")
