from phasefit.errors import DeviceError


class Card:
    def __init__(self) -> None:
        raise DeviceError("device 'cuda' needs CuPy, which is not installed")
