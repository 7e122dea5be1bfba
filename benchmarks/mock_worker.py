"""Stands in for a batch's worker in `benchmarks.batches`. It runs nothing.

For each job it makes the output and the journal of half a second's work, and reports success.
"""

import sys
import time
from pathlib import Path

from phasefit.monitor import journal
from phasefit.snakemake import job_specs
from phasefit.snakemake.batches.mailbox import COMMANDS, EVENTS, Mailbox


def pretend(spec: job_specs.JobSpec) -> None:
    output = Path(spec.key.rule, dict(spec.key.wildcards)["i"])
    output.parent.mkdir(exist_ok=True)
    output.touch()
    with spec.recording(None, None):
        started = {"event": "start", "t": 0, "pid": 1, "scope": "command", "resident": None}
        for record in (started, [0.5, 2_000_000, 0.01, 0, 0, None, None]):
            journal.append(str(spec.follower().path), record)


def main() -> None:
    folder, *_, limit_s = sys.argv[1:]
    mail = Mailbox(
        Path(job_specs.unescape(folder), COMMANDS), Path(job_specs.unescape(folder), EVENTS)
    )
    mail.send("ready", left_s=float(limit_s))
    while mail.silent_s < 60:
        mail.flush()
        time.sleep(0.05)
        for command in mail.receive():
            if command["type"] == "job":
                pretend(*job_specs.decode(command["specs"]).values())
                mail.send("started", number=command["number"])
                mail.send("ended", number=command["number"], code=0)
            elif command["type"] == "close":
                mail.send("closed")
                mail.flush()
                return


if __name__ == "__main__":
    main()
