"""The stages of the check, and the commands that make them up."""

import importlib.util
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.gpu_check.runner import ROOT, Options, Stage, Step

PYTHON = (sys.executable, "-m")
PYTEST = (*PYTHON, "pytest", "-q", "-m", "cuda", "-p", "no:cacheprovider")

_TAKES_GPU = re.compile(r"def \w+\([^)]*\bgpu\b|getfixturevalue\(\"gpu\"\)")
_ABOUT_THE_EMULATOR = "tests/emulator"
_SANITIZERS = ("memcheck", "racecheck", "synccheck")
_SMALL_GRAPHS = ("tests/graph/cuda/test_schedules.py", "-k", "random_switches or overrun")


def _gpu_tests(folder: str) -> list[str]:
    """The files there that take the fixture. Others may import what a GPU host lacks."""
    found = sorted(ROOT.glob(f"{folder}/**/test_*.py"))
    return [str(path.relative_to(ROOT)) for path in found if _TAKES_GPU.search(path.read_text())]


def intrinsics(options: Options, folder: Path) -> Iterator[Step]:
    yield Step("emulator", (*PYTEST, _ABOUT_THE_EMULATOR), emulates=True)


def kernels(options: Options, folder: Path) -> Iterator[Step]:
    """A process for each file of tests, since a bad access fails all that follows it there."""
    for name in _gpu_tests("tests"):
        if not name.startswith(_ABOUT_THE_EMULATOR):
            yield Step(name.removeprefix("tests/"), (*PYTEST, name), limit_s=400, emulates=True)


def sanitizer(options: Options, folder: Path) -> Iterator[Step]:
    """A rehearsal runs the same tests bare, as the emulator makes such checks itself."""
    program = shutil.which("compute-sanitizer")
    skip = "" if program or options.rehearse else "compute-sanitizer is not on PATH"
    small = {"graphs": _SMALL_GRAPHS, "reductions": _gpu_tests("tests/reductions")}
    for tool in _SANITIZERS[:1] if options.rehearse else _SANITIZERS:
        watcher = () if options.rehearse else (program, "--tool", tool, "--error-exitcode", 9)
        for name, tests in small.items():
            command = (*watcher, *PYTEST, "--exact-gpu-memory", *tests)
            yield Step(f"{tool}-{name}", command, emulates=True, skip=skip)


def benchmarks(options: Options, folder: Path) -> Iterator[Step]:
    for name, limit_s in (("bandwidth", 30), ("reductions", 130)):
        command = (*PYTHON, "benchmarks.gpu_check.rates", name, *options.size)
        yield Step(name, command, limit_s, measures=True)
    for graph, limit_s in (("kronecker-22", 150), ("grid-2000", 140)):
        command = (*PYTHON, "benchmarks.gpu_graphs", graph, *options.size)
        yield Step(graph, command, limit_s, measures=True)


def peers(options: Options, folder: Path) -> Iterator[Step]:
    """Smaller graphs than above, because a peer parses the graph's text for every run."""
    skip = "" if options.peers else "neither --gunrock nor --gswitch was given"
    given = [f"--{name}={path}" for name, path in options.peers.items()]
    for graph, limit_s in (("kronecker-20", 300), ("grid-1200", 150)):
        command = (*PYTHON, "benchmarks.gpu_graphs", graph, "--sources=2", *given)
        yield Step(graph, (*command, *options.size), limit_s, measures=True, skip=skip)


def training(options: Options, folder: Path) -> Iterator[Step]:
    for name, limit_s in (("large", 170), ("corpus", 220), ("model", 60)):
        command = (*PYTHON, "benchmarks.gpu_check.training", name, folder / "sweeps")
        skip = "emulated times train nothing" if options.rehearse and name == "model" else ""
        yield Step(name, (*command, *options.size), limit_s, skip=skip)


def pipeline(options: Options, folder: Path) -> Iterator[Step]:
    missing = [name for name in ("snakemake", "ruptures") if not importlib.util.find_spec(name)]
    skip = f"this Python lacks {' and '.join(missing)}" if missing else ""
    command = (*PYTHON, "benchmarks.gpu_check.pipeline", folder / "pipeline")
    yield Step("device-cuda", (*command, *options.size), skip=skip)


STAGES = {
    "intrinsics": Stage(intrinsics),
    "kernels": Stage(kernels, at_once=6),
    "sanitizer": Stage(sanitizer, at_once=6),
    "benchmarks": Stage(benchmarks),
    "peers": Stage(peers),
    "training": Stage(training),
    "pipeline": Stage(pipeline),
}
