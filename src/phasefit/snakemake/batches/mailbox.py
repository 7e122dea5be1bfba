"""Two append-only files between the submit host and one allocation, each with a single writer.

    commands  {"type": "job", "number": ..., ...}   a job to run
              {"type": "close"}                     there will be no more
    events    {"type": "ready", "left_s": ...}      the worker has started
              {"type": "started" or "declined" or "requeued", "number": ...}
              {"type": "ended", "number": ..., "code": ...}
              {"type": "closed"}                    none of its processes is left

Both sides also write {"type": "alive"} as a heartbeat, and take a long silence for a crash.
"""

import time
from contextlib import suppress
from pathlib import Path

from phasefit.monitor import journal

HEARTBEAT_S = 3
COMMANDS, EVENTS = "commands.jsonl", "events.jsonl"


class Mailbox:
    """One side's view. An error of the file system only delays a message."""

    def __init__(self, incoming: Path, outgoing: Path) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._offset = 0
        self._unsent = b""
        self._sent_at = self._heard_at = time.monotonic()

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self._heard_at

    def send(self, kind: str, **facts: object) -> None:
        """Queue a message for the next `flush`."""
        self._unsent += b"%s\n" % journal.encode({"type": kind, **facts})

    def flush(self) -> None:
        """Write the queued messages, or a heartbeat if one is due."""
        if not self._unsent and time.monotonic() - self._sent_at > HEARTBEAT_S:
            self.send("alive")
        # Closing the file is what makes NFS show it to other hosts.
        with suppress(OSError):
            while self._unsent:
                with self._outgoing.open("ab", buffering=0) as file:
                    self._unsent = self._unsent[file.write(self._unsent) :]
                self._sent_at = time.monotonic()

    def receive(self) -> list[dict]:
        """Return the messages that have arrived since the last call."""
        messages = []
        with suppress(OSError), self._incoming.open("rb") as file:
            file.seek(self._offset)
            *lines, _ = file.read().split(b"\n")
            for line in lines:
                # NFS can show a stretch of zeros before its data arrives.
                if not isinstance(message := journal.decode(line), dict):
                    break
                messages.append(message)
                self._offset += len(line) + 1
                self._heard_at = time.monotonic()
        return messages
