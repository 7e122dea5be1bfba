"""With this folder on PYTHONPATH, every Python process takes the emulator for its card.

It lets the GPU check rehearse whole commands and pipelines. Nothing heavy loads until a process
asks for the GPU.
"""

import sys
from types import ModuleType


def emulated_card():
    from tests.emulator.device import Emulator

    return Emulator()


stand_in = sys.modules["phasefit.device.card"] = ModuleType("phasefit.device.card")
stand_in.Card = emulated_card
