"""What the main process decided for one attempt of a job.

A ticket travels on the command line of the Snakemake process that runs the job. So a node never
reads the history, and cannot come to other numbers than the ones it was submitted with.
"""

import base64
import json
import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from phasefit import monitor
from phasefit.snakemake.jobs import MB, Amounts, JobKey

_SHIELDED = "phasefit-base64:"

# Snakemake sets these to a job's threads, and libraries order their sums by them.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


@dataclass(frozen=True)
class Ticket:
    key: JobKey
    fitted: Amounts
    declared: Amounts
    # What a cluster was asked for, and how much of that is for Snakemake itself.
    reserved: Amounts
    overhead_mb: int
    # Its threads were lowered without the user's word, so its libraries must not notice.
    hides_threads: bool
    run_id: str
    attempt: int
    code_hash: str
    session: str
    history: str

    def job(self, input_bytes: int | None, gpus: int | None = None) -> monitor.Job:
        """The attempt as the history describes it."""
        return monitor.Job(
            rule=self.key.rule,
            wildcards=dict(self.key.wildcards),
            attempt=self.attempt,
            input_bytes=input_bytes,
            code_hash=self.code_hash,
            reserved_mem_bytes=self.reserved.mem_mb and self.reserved.mem_mb * MB,
            overhead_bytes=self.overhead_mb * MB,
            declared_mem_bytes=self.declared.mem_mb and self.declared.mem_mb * MB,
            declared_threads=self.declared.threads,
            declared_time_s=self.declared.runtime and self.declared.runtime * 60,
            reserved_threads=self.fitted.threads,
            reserved_time_s=self.reserved.runtime and self.reserved.runtime * 60,
            reserved_gpus=gpus,
            session=self.session,
        )

    def recording(self, input_bytes: int | None, gpus: int | None) -> monitor.Recording:
        # Slurm runs the same command line again when it requeues a job.
        earlier = self.follower()
        run_id = None if earlier.path.exists() else self.run_id
        return monitor.Recording(self.job(input_bytes, gpus), self.history, run_id)

    def follower(self) -> monitor.Follower:
        return monitor.Follower(self.history, self.run_id)

    def environment(self) -> dict[str, str]:
        hidden = _THREAD_VARIABLES if self.hides_threads else ()
        return dict.fromkeys(hidden, str(self.declared.threads))


Tickets = dict[JobKey, Ticket]


def encode(tickets: Iterable[Ticket]) -> str:
    """One word of plain characters, which any number of shells will pass on unchanged."""
    text = json.dumps([astuple(ticket) for ticket in tickets])
    return base64.b64encode(zlib.compress(text.encode())).decode()


def shield(argument: str) -> str:
    """Make a path or a list of wildcards as plain. Snakemake's quoting survives only one shell."""
    if re.fullmatch(r"[\w./=:+-]+", argument, re.ASCII):
        return argument
    return _SHIELDED + base64.b64encode(os.fsencode(argument)).decode()


def unshield(argument: str) -> str:
    if not argument.startswith(_SHIELDED):
        return argument
    return os.fsdecode(base64.b64decode(argument.removeprefix(_SHIELDED)))


def decode(word: str) -> Tickets:
    tickets = {}
    for (rule, wildcards), *fields in json.loads(zlib.decompress(base64.b64decode(word))):
        key = JobKey.of(rule, dict(wildcards))
        fitted, declared, reserved = (Amounts(*amounts) for amounts in fields[:3])
        tickets[key] = Ticket(key, fitted, declared, reserved, *fields[3:])
    return tickets
