"""The journal: one append-only file of JSON lines for each run, which outlives a kill.

    {"journal": 1, "run_id": ..., "rule": ...}         the header, by the job's owner
    {"event": "start", "t": ..., "pid": ...}           a command begins
    [t, mem, cpu_s, read, written, gpu_mem, gpu_util]  the stretch that ends at t
    {"event": "exit", "t": ..., "code": ...}           the command ends
    {"event": "end", "t": ..., "status": ...}          the job ends

Times are seconds since the header. Memory is the stretch's peak. CPU seconds and the bytes read
and written count from the command's start, so a line lost to a full disk loses none of them.
"""

import json
import os

VERSION = 1
FOLDER = "journals"
SUFFIX = ".jsonl"
MARKS_SUFFIX = ".marks"


def append(path: str, record: object) -> None:
    """Add one line. The leading newline ends a line that a kill or a full disk tore."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    try:
        os.write(descriptor, f"\n{json.dumps(record, separators=(',', ':'))}\n".encode())
    finally:
        os.close(descriptor)


def parse(text: bytes) -> list:
    """The records of `text`, without torn lines."""
    records = []
    for line in filter(None, text.split(b"\n")):
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, list | dict):
            records.append(record)
    return records


def status_of(code: int, out_of_memory: bool) -> str:
    """How a command ended. `code` is minus the signal, or 128 plus it when a shell passed it on."""
    if code == 0:
        return "ok"
    ending_signal = -code if code < 0 else code - 128
    if ending_signal == 9 and out_of_memory:
        return "out_of_memory"
    # Hang-up, interrupt, kill, terminate and the CPU limit come from outside; a crash does not.
    return "killed" if ending_signal in (1, 2, 9, 15, 24) else "failed"
