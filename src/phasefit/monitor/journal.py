"""The journal: one append-only file of JSON lines for each run, which outlives a kill.

    {"journal": 2, "run_id": ..., "rule": ...}         the header, by the job's owner
    {"event": "start", "t": ..., "pid": ...}           a command begins
    [t, mem, cpu_s, read, written, gpu_mem, gpu_util]  the stretch that ends at t
    {"event": "exit", "t": ..., "code": ...}           the command ends
    {"event": "end", "t": ..., "status": ...}          the job ends

Times are seconds since the header. Memory is the stretch's peak. CPU seconds and the bytes read
and written count from the command's start, so a line lost to a full disk loses none of them.

Since version 2, the last item of each line is the CRC-32 of the text before it, in hexadecimal.
"""

import json
import os
import re
from binascii import crc32
from contextlib import suppress

VERSION = 2
FOLDER = "journals"
SUFFIX = ".jsonl"
MARKS_SUFFIX = ".marks"

# The two signs of a line's end: its checksum and its closing bracket. A line that was cut short has
# neither, and one wrong byte cannot hide both.
_ENDING = rb'"[0-9a-f]{8}..|"[\]}]$'


class Writer:
    """Appends to a journal that it keeps open, since every opening is a request to NFS."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None

    def append(self, record: list | dict) -> None:
        """Add one line. After an error, such as a stale NFS handle, the next call opens anew."""
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            # The leading newline ends a line that a kill or a full disk tore.
            os.write(self._descriptor, b"\n%s\n" % encode(record))
        except OSError:
            with suppress(OSError):
                self.close()
            raise

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def append(path: str, record: list | dict) -> None:
    """Open the journal, add one line and close it."""
    writer = Writer(path)
    writer.append(record)
    writer.close()


def encode(record: list | dict) -> bytes:
    """Return the record as a line of JSON that ends in its checksum."""
    text = json.dumps(record, separators=(",", ":")).encode()
    body = text[:-1] + (b',"crc":"' if isinstance(record, dict) else b',"')
    return b'%s%08x"%s' % (body, crc32(body), text[-1:])


def decode(line: bytes) -> list | dict | None:
    """Return the record on a line, or None if the line is torn or fails its checksum."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    matches = line[-10:-2] == b"%08x" % crc32(line[:-10])
    if isinstance(record, list):
        if record and isinstance(record[-1], str):
            return record[:-1] if matches else None
        return record
    if not isinstance(record, dict):
        return None
    has_checksum = record.pop("crc", None) or re.search(rb':"[0-9a-f]{8}"}$', line[-12:])
    return record if matches or not has_checksum else None


def is_torn(line: bytes) -> bool:
    """Return whether a line that cannot be decoded was only cut short, and not damaged."""
    return not re.search(rb"[^ -~]|" + _ENDING, line)


def parse(text: bytes) -> list:
    """Return the records in `text`, without torn and damaged lines."""
    return [record for line in text.split(b"\n") if line and (record := decode(line)) is not None]


def status_of(code: int, out_of_memory: bool) -> str:
    """Return the status of a command. A signal makes `code` its negative, or 128 plus it."""
    if code == 0:
        return "ok"
    ending_signal = -code if code < 0 else code - 128
    if ending_signal == 9 and out_of_memory:
        return "out_of_memory"
    # Hang-up, interrupt, kill, terminate and the CPU limit come from outside; a crash does not.
    return "killed" if ending_signal in (1, 2, 9, 15, 24) else "failed"
