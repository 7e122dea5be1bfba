"""With this folder on PYTHONPATH, every Python process takes the emulator for its GPU.

It lets the GPU check rehearse whole commands and pipelines.
"""

from phasefit import device


def emulated_gpu():
    if device._found is None:
        from tests.emulator.device import Emulator

        device._found = Emulator()
    return device._found


device.gpu = emulated_gpu
