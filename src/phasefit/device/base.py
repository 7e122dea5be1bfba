"""The interface to a GPU. The real card and the tests' emulator implement its abstract methods."""

import ctypes
import functools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from phasefit.device import nvrtc
from phasefit.device.arrays import UNKNOWN_STREAM, DeviceArray
from phasefit.device.kernels import Kernel, Launch
from phasefit.errors import DeviceError, InputError

Shape = int | Sequence[int]

MAX_THREADS_PER_BLOCK = 1024
_FILL_THREADS = 256
_dtype = functools.cache(np.dtype)


@dataclass(frozen=True)
class Properties:
    name: str
    architecture: str  # Such as "sm_90".
    multiprocessors: int
    memory_bytes: int
    shared_bytes_per_block: int  # Static plus dynamic, with the opt-in beyond 48 KiB.
    l2_bytes: int
    is_card: bool = True  # False for the tests' emulator, whose times mean nothing.

    @property
    def has_fast_float64(self) -> bool:
        """Whether float64 runs at half the speed of float32, and not at 1/32 or less."""
        return self.architecture in ("sm_70", "sm_80", "sm_90", "sm_100")


class Gpu(ABC):
    """Memory, compilation and launches. All work is queued in order on the current stream."""

    properties: Properties
    index = 0  # Among the visible cards.
    library: Any  # The CuPy module, for work that a library does better than our kernels.

    def __init__(self) -> None:
        # The numbers of allocations, launches, uploads and downloads so far.
        self.counts: Counter[str] = Counter()
        self._modules: dict[str, Mapping[str, Kernel]] = {}

    def require(self, nbytes: int, purpose: str) -> None:
        """Raise DeviceError unless `nbytes` are free. `purpose` names the work in the message."""
        if nbytes > (free := self.free_bytes()):
            raise self._too_small(nbytes, free, purpose)

    def empty(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        shape = tuple(map(int, shape)) if isinstance(shape, Sequence) else (int(shape),)
        dtype = np.dtype(dtype)
        address, owner = self.allocate(math.prod(shape) * dtype.itemsize)
        return DeviceArray(address, shape, dtype, owner)

    def allocate(self, nbytes: int) -> tuple[int, object]:
        """Return the address of new memory, and the object that keeps it alive."""
        self.counts["allocations"] += 1
        try:
            return self._allocate(nbytes)
        except MemoryError:
            raise self._too_small(nbytes, self.free_bytes(), "an array") from None

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        return self.full(shape, 0, dtype)

    def full(self, shape: Shape, value: Any, dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        self.fill(array, value)
        return array

    def fill(self, array: DeviceArray, value: Any) -> None:
        element = np.full(1, value, array.dtype).tobytes()
        if array.size == 0:
            return
        if len(set(element)) == 1:
            self._set_bytes(array.address, element[0], array.nbytes)
        else:
            kernel = self._fill_kernel
            blocks = min(-(-array.size // _FILL_THREADS), 8 * self.properties.multiprocessors)
            pattern = int.from_bytes(element, "little")
            self.launch(kernel, blocks, _FILL_THREADS, array, array.size, len(element), pattern)

    def upload(self, values: ArrayLike, out: DeviceArray | None = None) -> DeviceArray:
        """Copy a host array of any strides to the device."""
        values = np.asarray(values)
        values = np.asarray(values, values.dtype.newbyteorder("="), order="C")
        out = self.empty(values.shape, values.dtype) if out is None else out
        _check_alike(values, out)
        self.counts["uploads"] += 1
        if out.size:
            self._copy(out.address, values.ctypes.data, out.nbytes)
            self.synchronize()  # Until then, `values` must neither change nor be freed.
        return out

    def download(self, array: DeviceArray) -> np.ndarray:
        """Wait for all queued work, and copy an array to the host."""
        values = np.empty(array.shape, array.dtype)
        self.counts["downloads"] += 1
        if array.size:
            self._copy(values.ctypes.data, array.address, array.nbytes)
        self.synchronize()
        return values

    def send(self, contents: bytearray, address: int) -> None:
        """Queue a copy of a few bytes to the device, and do not wait for it.

        The driver takes its own copy of pageable memory before it returns.
        """
        self.counts["uploads"] += 1
        self._copy(address, _address_of(contents), len(contents))

    def receive(self, address: int, nbytes: int) -> bytearray:
        """Wait for all queued work, and copy bytes to the host."""
        contents = bytearray(nbytes)
        self.counts["downloads"] += 1
        self._copy(_address_of(contents), address, nbytes)
        self.synchronize()
        return contents

    def copy(self, array: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        out = self.empty(array.shape, array.dtype) if out is None else out
        _check_alike(array, out)
        if out.size:
            self._copy(out.address, array.address, out.nbytes)
        return out

    def borrow(self, array: Any, copy_strided: bool = False) -> DeviceArray:
        """Wrap an array that has `__cuda_array_interface__`, without a copy.

        Our later work waits for the array's stream. A strided array is refused, unless
        `copy_strided` allows a read-only copy.
        """
        if isinstance(array, DeviceArray):
            return array
        interface = array.__cuda_array_interface__
        shape, dtype = tuple(interface["shape"]), _dtype(interface["typestr"])
        (address, read_only), stream = interface["data"], interface.get("stream")
        if interface.get("mask") is not None:
            raise InputError("a GPU array must not be masked")
        if stream is not None:
            self._wait_for_stream(stream)
        strides = interface.get("strides")
        if strides and not _is_contiguous(shape, strides, dtype.itemsize):
            if not copy_strided:
                raise InputError(
                    "a GPU array must be C-contiguous: pass cupy.ascontiguousarray(it)"
                )
            array = self.library.asarray(array, order="C")
            address, read_only = array.__cuda_array_interface__["data"][0], True
        return DeviceArray(address, shape, dtype, array, stream, read_only)

    def give_back(self, arrays: Iterable[DeviceArray]) -> None:
        """Make later work on the borrowed arrays' own streams wait for all that we have queued."""
        for stream in {array.stream for array in arrays if array.stream}:
            if stream == UNKNOWN_STREAM:
                self.synchronize()
            else:
                self._release_stream(stream)

    def compile(self, source: str) -> Mapping[str, Kernel]:
        """Compile CUDA C++, which may use prelude.cuh, and return its kernels by name."""
        if source not in self._modules:
            cubin = nvrtc.compile_cubin(source, self.properties.architecture)
            handles = self._load(cubin)
            self._modules[source] = {
                name: Kernel(name, parameters, handles[name])
                for name, parameters in cubin.signatures.items()
            }
        return self._modules[source]

    def resident_blocks(self, kernel: Kernel, threads: int, shared_bytes: int = 0) -> int:
        """Return how many blocks the card runs at once, which limits a cooperative launch."""
        return self.properties.multiprocessors * self._occupancy(kernel, threads, shared_bytes)

    def prepare(
        self,
        kernel: Kernel,
        blocks: int,
        threads: int,
        *arguments: Any,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> Launch:
        """Check a launch and pack its arguments, for `submit`.

        Numbers are converted to the parameters' types, and None is a null pointer.
        """
        if not (0 <= blocks < 2**31 and 0 < threads <= MAX_THREADS_PER_BLOCK):
            raise DeviceError(f"{kernel.name} cannot run as {blocks} blocks of {threads} threads")
        if shared_bytes > self.properties.shared_bytes_per_block:
            raise DeviceError(
                f"{kernel.name} asks for {shared_bytes} bytes of shared memory, and "
                f"{self.properties.name} has {self.properties.shared_bytes_per_block} a block"
            )
        if cooperative and blocks > (most := self.resident_blocks(kernel, threads, shared_bytes)):
            raise DeviceError(f"{kernel.name} can run {most} blocks at once, not {blocks}")
        arrays = {n: each for n, each in enumerate(arguments) if isinstance(each, DeviceArray)}
        shape = int(blocks), int(threads), int(shared_bytes), cooperative
        sizes = {position: array.nbytes for position, array in arrays.items()}
        return Launch(kernel, *shape, sizes, kernel.pack(arguments), tuple(arrays.values()))

    def submit(self, launch: Launch) -> None:
        """Queue a prepared launch. A launch of zero blocks does nothing."""
        if launch.blocks:
            self.counts["launches"] += 1
            self._launch(launch)

    def launch(
        self, kernel: Kernel, blocks: int, threads: int, *arguments: Any, **options: Any
    ) -> None:
        """`prepare` and `submit` in one."""
        self.submit(self.prepare(kernel, blocks, threads, *arguments, **options))

    @functools.cached_property
    def _fill_kernel(self) -> Kernel:
        return self.compile(nvrtc.read_source(Path(__file__).with_name("fill.cu")))["fill"]

    def _too_small(self, nbytes: int, free: int, purpose: str) -> DeviceError:
        return DeviceError(
            f"{purpose} needs {nbytes / 2**20:,.1f} MiB on the GPU, and {self.properties.name} has "
            f"{free / 2**20:,.1f} MiB free. Use device='cpu', or a card with more memory."
        )

    @abstractmethod
    def export(self, array: DeviceArray) -> Any:
        """Return the same memory as a CuPy array. This is the opposite of `borrow`."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all queued work."""

    @abstractmethod
    def time(self, run: Callable[[], object]) -> float:
        """Call `run`, and return the seconds that its queued work took, between two CUDA events."""

    @abstractmethod
    def _allocate(self, nbytes: int) -> tuple[int, object]:
        """Return the address of new memory, and its owner. Raises MemoryError."""

    @abstractmethod
    def _copy(self, target: int, source: int, nbytes: int) -> None:
        """Queue a copy. Either address may be the host's."""

    @abstractmethod
    def _set_bytes(self, address: int, byte: int, nbytes: int) -> None: ...

    @abstractmethod
    def _wait_for_stream(self, stream: int) -> None:
        """Make our later work wait for what another stream holds now. The host does not wait."""

    @abstractmethod
    def _release_stream(self, stream: int) -> None:
        """Make another stream's later work wait for what we have queued."""

    @abstractmethod
    def _load(self, cubin: nvrtc.Cubin) -> Mapping[str, Any]:
        """Load a cubin, and return a handle for each kernel by name."""

    @abstractmethod
    def _occupancy(self, kernel: Kernel, threads: int, shared_bytes: int) -> int:
        """Return how many blocks fit on one multiprocessor."""

    @abstractmethod
    def _launch(self, launch: Launch) -> None: ...


def _address_of(contents: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(contents))


def _is_contiguous(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    step = itemsize
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if length > 1 and stride != step:
            return False
        step *= length
    return True


def _check_alike(source: np.ndarray | DeviceArray, target: DeviceArray) -> None:
    if (source.shape, source.dtype) != (target.shape, target.dtype):
        raise TypeError(
            f"cannot copy {source.dtype}{list(source.shape)} to {target.dtype}{list(target.shape)}"
        )
