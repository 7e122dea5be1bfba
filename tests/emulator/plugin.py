"""The fixture `gpu`: the card where one works, and the emulator elsewhere.

While a test holds it, `device="cuda"` and `device="auto"` mean that GPU. Every source that it
compiles is also compiled for each of ARCHITECTURES, and fails the test if it spills registers.
Under the emulator the test runs once for each seed: `@pytest.mark.cuda(seeds=1)` asks for fewer.
"""

import functools

import pytest

from phasefit import device

ARCHITECTURES = ("sm_80", "sm_90")
SEEDS = 3
LAUNCHES_PER_SEED = 1_000_000


@functools.cache
def has_card():
    from phasefit.device.card import Card
    from phasefit.errors import DeviceError

    try:
        Card()
    except DeviceError:
        return False
    return True


@functools.cache
def checked_gpu(emulated):
    from phasefit.device import nvrtc
    from phasefit.device.card import Card
    from tests.emulator.device import Emulator, why_unavailable

    if emulated and (reason := why_unavailable()):
        pytest.skip(reason)

    class Checked(Emulator if emulated else Card):
        def compile(self, source):
            for architecture in ARCHITECTURES if source not in self._modules else ():
                cubin = nvrtc.compile_cubin(source, architecture)
                assert not cubin.spilled_bytes, f"registers spill on {architecture}:\n{cubin.log}"
            return super().compile(source)

    return Checked()


def pytest_addoption(parser):
    parser.addoption(
        "--exact-gpu-memory",
        action="store_true",
        help="bypass CuPy's pool, inside which compute-sanitizer sees no overrun",
    )


def pytest_configure(config):
    if config.getoption("exact_gpu_memory") and has_card():
        import cupy

        cupy.cuda.set_allocator(None)


def pytest_generate_tests(metafunc):
    if "gpu" in metafunc.fixturenames and not has_card():
        marker = metafunc.definition.get_closest_marker("cuda")
        seeds = range(marker.kwargs.get("seeds", SEEDS) if marker else SEEDS)
        metafunc.parametrize("gpu", seeds, indirect=True, ids="seed{}".format)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"gpu", "emulator"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.cuda)


@pytest.fixture
def gpu(request, monkeypatch):
    chosen = checked_gpu(emulated=not has_card())
    chosen.seed = getattr(request, "param", 0) * LAUNCHES_PER_SEED
    monkeypatch.setattr(device, "_found", chosen)
    return chosen


@pytest.fixture
def emulator():
    """The emulator, even beside a card."""
    chosen = checked_gpu(emulated=True)
    chosen.seed = 0
    return chosen
