"""A job spec holds all that the main process decided for one attempt of a job.

It travels on the command line of the Snakemake process that runs the job. So a node never reads the
history, and cannot arrive at other numbers than those that the job was submitted with.
"""

import base64
import json
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from phasefit import monitor
from phasefit.snakemake.jobs import MB, Amounts, JobKey

_ESCAPED = "phasefit-base64:"


@dataclass(frozen=True)
class JobSpec:
    """One attempt's identity, its amounts, and what the history is to record about it."""

    key: JobKey
    declared: Amounts
    # What the scheduler was asked for, and how much of that is for Snakemake itself.
    reserved: Amounts
    overhead_mb: int
    # What the job sees in place of its declaration, where the user has asked for that.
    told: dict[str, int]
    input_bytes: int | None
    features: str
    code_hash: str
    reads: list[str]
    parents: list[str]
    run_id: str
    attempt: int
    session: str
    history: str
    record_only: bool

    def job(self, gpus: int | None = None) -> monitor.Job:
        """Return the attempt as the monitor describes it."""
        return monitor.Job(
            rule=self.key.rule,
            wildcards=dict(self.key.wildcards),
            attempt=self.attempt,
            input_bytes=self.input_bytes,
            code_hash=self.code_hash,
            reserved_mem_bytes=self.reserved.mem_mb and self.reserved.mem_mb * MB,
            overhead_bytes=self.overhead_mb * MB,
            declared_mem_bytes=self.declared.mem_mb and self.declared.mem_mb * MB,
            declared_threads=self.declared.threads,
            declared_time_s=self.declared.runtime and self.declared.runtime * 60,
            reserved_threads=self.reserved.threads,
            reserved_time_s=self.reserved.runtime and self.reserved.runtime * 60,
            reserved_gpus=gpus,
            session=self.session,
            parents=self.parents,
            reads_resources=self.reads,
            features=self.features,
            told_mem_bytes=self.told["mem_mb"] * MB if "mem_mb" in self.told else None,
        )

    def recording(self, input_bytes: int | None, gpus: int | None) -> monitor.Recording:
        """Return the recording that the node runs the job in.

        `input_bytes` is measured on the node, since the inputs of a group's inner jobs exist only
        now.
        """
        known = self.input_bytes if input_bytes is None else input_bytes
        spec = replace(self, input_bytes=known)
        with suppress(OSError, ValueError, TypeError):
            spec = replace(spec, reserved=Amounts(*json.loads(self._amendment.read_text())))
        # Slurm runs the same command line again when it requeues a job.
        run_id = None if os.path.exists(self.follower().path) else self.run_id  # noqa: PTH110
        return monitor.Recording(spec.job(gpus), self.history, run_id)

    def follower(self) -> monitor.Follower:
        """Return a reader of the attempt's journal."""
        return monitor.Follower(self.history, self.run_id)

    def amended(self, reserved: Amounts) -> "JobSpec":
        """Return the spec with other amounts reserved, and write them to a file for the node.

        A queued job's command line cannot be changed, and its record must have the new amounts.
        """
        with suppress(OSError):
            self._amendment.parent.mkdir(parents=True, exist_ok=True)
            self._amendment.write_text(json.dumps(reserved))
        return replace(self, reserved=reserved)

    def discard_amendment(self) -> None:
        with suppress(OSError):
            self._amendment.unlink()

    @property
    def _amendment(self) -> Path:
        return self.follower().path.with_suffix(".amended")


JobSpecs = dict[JobKey, JobSpec]


def encode(specs: Iterable[JobSpec]) -> str:
    """Return the specs as one word of base64, which any number of shells pass on unchanged."""
    text = json.dumps([astuple(spec) for spec in specs])
    return base64.b64encode(zlib.compress(text.encode())).decode()


def escape(argument: str) -> str:
    """Return an argument in a form that any number of shells pass on unchanged.

    Snakemake's own quoting survives only one shell.
    """
    if re.fullmatch(r"[\w./=:+-]+", argument, re.ASCII):
        return argument
    return _ESCAPED + base64.b64encode(os.fsencode(argument)).decode()


def unescape(argument: str) -> str:
    if not argument.startswith(_ESCAPED):
        return argument
    return os.fsdecode(base64.b64decode(argument.removeprefix(_ESCAPED)))


def decode(word: str) -> JobSpecs:
    specs = {}
    for (rule, wildcards), *fields in json.loads(zlib.decompress(base64.b64decode(word))):
        key = JobKey.of(rule, dict(wildcards))
        declared, reserved = (Amounts(*amounts) for amounts in fields[:2])
        specs[key] = JobSpec(key, declared, reserved, *fields[2:])
    return specs
