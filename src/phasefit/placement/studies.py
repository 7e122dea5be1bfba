"""The placement studies. Each writes a transfers table that names what it measured."""

import json
import subprocess
from itertools import groupby
from pathlib import Path
from typing import Any

from phasefit import device
from phasefit.errors import DeviceError
from phasefit.files import StrPath
from phasefit.placement import buffers, cases, native, ranks, registration
from phasefit.placement.cases import Case
from phasefit.results.placement import TRANSFERS

Rows = list[dict[str, Any]]

_REPEATS = 15


def has_adapter() -> bool:
    return any(Path("/sys/class/infiniband").glob("*"))


def over_io_uring(output: StrPath, *, quick: bool = False) -> None:
    """Time registration by page size, up to the size that this process may pin."""
    rows: Rows = []
    with registration.Ring() as ring:
        for case in cases.registration(quick):
            buffer, huge_fraction = _filled(case)
            try:
                times = [
                    ring.registration_s(buffer.ctypes.data, buffer.size) for _ in range(_REPEATS)
                ]
            except registration.PinningLimitError:
                break
            rows += case.rows(registration.TRANSPORT, times, huge_fraction)
            del buffer  # Freed now, so that this does not happen while the next is counted.
    _write(output, rows)


def over_mpi(comm: Any, output: StrPath, *, quick: bool = False) -> None:
    """Time bandwidth, offsets and pieces between the first rank and the last. All call it."""
    from phasefit.placement import pingpong

    rows: Rows = []
    everything = cases.bandwidth(quick) + cases.offsets(quick) + cases.pieces(quick)
    with ranks.together(comm) as group, pingpong.pair(comm) as ends:
        if ends:
            transport = pingpong.transport(ends)
            for _, variants in groupby(everything, lambda c: (c.study, c.pieces, c.piece_bytes)):
                rows += _bounce(ends, list(variants), transport)
        if group.rank == 0:
            _write(output, rows)


def over_verbs(
    output: StrPath, *, adapter: str = "", port: int = 1, gid_index: int = -1, quick: bool = False
) -> None:
    """Run all the studies through libibverbs, between two queue pairs of one adapter."""
    everything = verbs_cases(quick)
    command = [str(verbs_program()), adapter, str(port), str(gid_index), str(_REPEATS)]
    run = subprocess.run(command, input=verbs_input(everything), capture_output=True, text=True)
    if run.returncode:
        raise DeviceError(run.stderr.strip() or f"the verbs program ended with {run.returncode}")
    _write(output, verbs_rows(everything, run.stdout))


def verbs_program() -> Path:
    needs = "a C compiler and the headers of libibverbs (libibverbs-dev, rdma-core-devel)"
    return native.build("adapter", "verbs-studies", ["-libverbs"], needs)


def verbs_cases(quick: bool) -> list[Case]:
    studies = (cases.registration, cases.bandwidth, cases.offsets, cases.pieces)
    return [case for study in studies for case in study(quick)]


def verbs_input(everything: list[Case]) -> str:
    return "".join(" ".join(map(str, vars(case).values())) + "\n" for case in everything)


def verbs_rows(everything: list[Case], printed: str) -> Rows:
    link, *answers = map(json.loads, printed.splitlines())
    transport = f"libibverbs, loopback through {link['adapter']}"
    return [
        row
        for case, answer in zip(everything, answers, strict=True)
        for row in case.rows(transport, answer["times_s"], answer.get("huge_fraction"))
    ]


def _bounce(ends: Any, variants: list[Case], transport: str) -> Rows:
    from phasefit.placement import messages, pingpong

    ready, fractions = {}, {}
    for case in variants:
        if case.study == "pieces":
            pieces, method = pingpong.scattered(case.pieces, case.piece_bytes), case.variant
        else:
            buffer, fractions[case] = _filled(case)
            pieces, method = [buffer], "separate"
        ready[case] = messages.Message(ends, pieces, method)
    times = pingpong.one_way_s(ends, ready, _REPEATS)
    return [row for c in variants for row in c.rows(transport, times[c], fractions.get(c))]


def _filled(case: Case) -> tuple[Any, float]:
    """Return the case's buffer, and the share of it that the kernel did put in hugepages."""
    before = buffers.huge_bytes()
    region = buffers.region(case.offset_bytes + case.piece_bytes, case.variant == "huge")
    region.fill(1)
    return region[case.offset_bytes :], min(1, max(0, buffers.huge_bytes() - before) / region.size)


def _write(output: StrPath, rows: Rows) -> None:
    TRANSFERS.write(output, rows, device=device.describe("cpu"))
