"""GPU memory and utilisation of a set of processes, through NVML."""

import ctypes
import os
from contextlib import suppress

_HOST_PID_NAMESPACE = 0xEFFFFFFC  # PROC_PID_INIT_INO


class Gpus:
    """The cards that this process can see. Making one raises where there is no NVIDIA driver."""

    def __init__(self) -> None:
        ctypes.CDLL("libnvidia-ml.so.1")  # Spares other machines the import.
        import pynvml

        self._nvml = pynvml
        pynvml.nvmlInit()
        self._devices = []
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                card = pynvml.nvmlDeviceGetHandleByIndex(index)
            except pynvml.NVMLError:
                continue  # Counted, but granted to another job.
            self._devices += self._slices(card) or [card]
        self._in_container = os.stat("/proc/self/ns/pid").st_ino != _HOST_PID_NAMESPACE
        self._earlier = {pid for device in self._devices for pid in self._users(device)}

    def read(self, pids: set[int]) -> tuple[int, float | None]:
        """Return the bytes that `pids` hold on all cards, and those cards' summed utilisation."""
        users = [self._users(device) for device in self._devices]
        everyone = {pid for held in users for pid in held}
        # In a container NVML may give the host's pids. The newcomers are then taken to be ours.
        newcomers = everyone - self._earlier
        if self._in_container and newcomers and not everyone & pids and _hold_the_driver(pids):
            pids = newcomers
        memory = sum(size for held in users for pid, size in held.items() if pid in pids)
        ours = [d for d, held in zip(self._devices, users, strict=True) if held.keys() & pids]
        try:
            return memory, sum(self._nvml.nvmlDeviceGetUtilizationRates(d).gpu for d in ours) / 100
        except self._nvml.NVMLError:  # A card split by MIG has no such figure.
            return memory, None

    def _slices(self, card: object) -> list:
        """Return a card's MIG slices. Without privileges, processes are listed only for those."""
        slices = []
        with suppress(self._nvml.NVMLError):
            for index in range(self._nvml.nvmlDeviceGetMaxMigDeviceCount(card)):
                with suppress(self._nvml.NVMLError):
                    slices.append(self._nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index))
        return slices

    def _users(self, device: object) -> dict[int, int]:
        """Return the bytes that each pid holds on a device, clients of MPS included."""
        held: dict[int, int] = {}
        for listing in (
            self._nvml.nvmlDeviceGetComputeRunningProcesses,
            self._nvml.nvmlDeviceGetMPSComputeRunningProcesses,
        ):
            with suppress(self._nvml.NVMLError):
                for process in listing(device):
                    held[process.pid] = max(held.get(process.pid, 0), process.usedGpuMemory or 0)
        return held


def _hold_the_driver(pids: set[int]) -> bool:
    for pid in pids:
        try:
            for name in os.listdir(f"/proc/{pid}/fd"):
                if os.readlink(f"/proc/{pid}/fd/{name}").endswith("/nvidiactl"):
                    return True
        except OSError:
            continue
    return False
