"""An NVIDIA card, through CuPy. Nothing else in phasefit imports CuPy."""

from collections.abc import Callable, Mapping
from typing import Any

from phasefit.device import nvrtc
from phasefit.device.arrays import DeviceArray
from phasefit.device.base import Gpu, Properties
from phasefit.device.kernels import Kernel, Launch
from phasefit.errors import DeviceError

OLDEST_CAPABILITY = 70  # The kernels need independent thread scheduling and __match_any_sync.
_LEGACY_STREAM = 1  # The array interface's name for stream 0.


class _Reporting:
    """A context that turns CuPy's runtime and driver errors into a DeviceError."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RuntimeError):
            raise DeviceError(f"{self._what}: {error}") from error


_FAILURES = _Reporting("the GPU failed")


class Card(Gpu):
    """CuPy's current device and stream. CUDA_VISIBLE_DEVICES chooses among several cards."""

    def __init__(self) -> None:
        super().__init__()
        try:
            import cupy
        except ImportError as error:
            raise DeviceError(
                f"device 'cuda' needs CuPy ({error}). {nvrtc.INSTALL_ADVICE}, or use device 'cpu'."
            ) from error
        self.library, self._cuda = cupy, cupy.cuda
        self._pool = cupy.get_default_memory_pool()
        self._shared_limits: dict[Kernel, int] = {}
        with _Reporting("no GPU works here, so use device 'cpu'"):
            self.index = self._cuda.runtime.getDevice()
            self.properties = self._read_properties()
            # "auto" must not choose a card for which the compiler or the driver then fails.
            self.download(self.full(1, 1, "int32"))

    def _read_properties(self) -> Properties:
        found = self._cuda.runtime.getDeviceProperties(self.index)
        name = found["name"].decode()
        capability = 10 * found["major"] + found["minor"]
        if capability < OLDEST_CAPABILITY:
            raise DeviceError(f"{name} is older than sm_{OLDEST_CAPABILITY}. Use device 'cpu'.")
        return Properties(
            name=name,
            architecture=f"sm_{capability}",
            multiprocessors=found["multiProcessorCount"],
            memory_bytes=found["totalGlobalMem"],
            shared_bytes_per_block=found["sharedMemPerBlockOptin"],
            l2_bytes=found["l2CacheSize"],
        )

    def export(self, array: DeviceArray) -> Any:
        memory = self._cuda.UnownedMemory(array.address, array.nbytes, array.owner, self.index)
        return self.library.ndarray(array.shape, array.dtype, self._cuda.MemoryPointer(memory, 0))

    def free_bytes(self) -> int:
        return self._cuda.runtime.memGetInfo()[0] + self._pool.free_bytes()

    def synchronize(self) -> None:
        with _FAILURES:
            self._cuda.get_current_stream().synchronize()

    def time(self, run: Callable[[], object]) -> float:
        start, end = self._cuda.Event(), self._cuda.Event()
        start.record()
        run()
        end.record()
        self.synchronize()
        return self._cuda.get_elapsed_time(start, end) / 1000

    def _allocate(self, nbytes: int) -> tuple[int, object]:
        memory = self._cuda.alloc(nbytes)  # CuPy's OutOfMemoryError is a MemoryError.
        return memory.ptr, memory

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        runtime = self._cuda.runtime
        with _FAILURES:
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, self._stream())

    def _set_bytes(self, address: int, byte: int, nbytes: int) -> None:
        self._cuda.runtime.memsetAsync(address, byte, nbytes, self._stream())

    def _wait_for_stream(self, stream: int) -> None:
        self._order(stream, self._stream() or _LEGACY_STREAM)

    def _release_stream(self, stream: int) -> None:
        self._order(self._stream() or _LEGACY_STREAM, stream)

    def _order(self, earlier: int, later: int) -> None:
        if earlier != later:
            event = self._cuda.Event(disable_timing=True)
            self._cuda.runtime.eventRecord(event.ptr, earlier)
            self._cuda.runtime.streamWaitEvent(later, event.ptr)

    def _load(self, cubin: nvrtc.Cubin) -> Mapping[str, Any]:
        module = self._cuda.Module()
        with _Reporting("the driver refused a compiled kernel"):
            module.load(cubin.image)
            return {name: module.get_function(name) for name in cubin.signatures}

    def _occupancy(self, kernel: Kernel, threads: int, shared_bytes: int) -> int:
        self._allow_shared(kernel, shared_bytes)
        return self._cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            kernel.handle.ptr, threads, shared_bytes
        )

    def _launch(self, launch: Launch) -> None:
        try:
            self._allow_shared(launch.kernel, launch.shared_bytes)
            launch.kernel.handle(
                (launch.blocks,),
                (launch.threads,),
                launch.packed,
                shared_mem=launch.shared_bytes,
                enable_cooperative_groups=launch.cooperative,
            )
        except RuntimeError as error:
            raise DeviceError(f"{launch.kernel.name} could not be launched: {error}") from error

    def _allow_shared(self, kernel: Kernel, shared_bytes: int) -> None:
        """Opt in to this much dynamic shared memory. By default a block has 48 KiB in all."""
        if shared_bytes > self._shared_limits.get(kernel, 0):
            driver = self._cuda.driver
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(kernel.handle.ptr, attribute, shared_bytes)
            self._shared_limits[kernel] = shared_bytes

    def _stream(self) -> int:
        return self._cuda.get_current_stream().ptr
