"""Slurm's accounting, asked through `sacct` or read from a listing that it printed.

A job is a line for its allocation, and a line for each step. Only steps have a peak, and only a
step shows a kill for memory. Snakemake's Slurm executor names the rule in the job's comment.
"""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from phasefit.errors import InputError
from phasefit.history.external import Row, identifier
from phasefit.history.importers import listing
from phasefit.history.importers.listing import Entry, number

ORIGIN = "sacct"
FIELDS = (
    "JobID,JobIDRaw,JobName,Comment,State,ExitCode,Start,Elapsed,Timelimit,TotalCPU,MaxRSS,"
    "NTasks,AllocTRES,NodeList,WorkDir"
)
_NEEDED = (("jobid", "jobidraw"), ("state",), ("elapsed", "elapsedraw"))
_REMEDY = f"Save it with: sacct --parsable2 --starttime=now-90days --format={FIELDS}"
USUAL_POLLING_S = 30
_TIMEOUT_S = 120
_UNFINISHED = ("PENDING", "RUNNING", "SUSPEND", "RESIZING", "COMPLETING")
_CAUSES = {
    "OUT_OF_M": "out_of_memory",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "PREEMPT": "preempted",
    "REQUEUE": "preempted",
    **dict.fromkeys(("CANCEL", "NODE_FAIL", "BOOT_FAIL", "REVOKED"), "killed"),
    "FAILED": "failed",
}
_COMMENT = re.compile(r"rule_(?P<rule>.+?)(_wildcards_(?P<wildcards>.*))?")
_COMMENT_OPTION = re.compile(r"""--comment[ =]['"]?(rule_[^\s'"]+)""")
# Those of Snakemake's generic cluster executor, and of the widely used smk-simple-slurm profile.
_JOB_NAMES = (
    re.compile(r"snakejob\.(?P<rule>.+)\.[^.]+\.sh"),
    re.compile(r"smk-(?P<rule>\w+)(-(?P<wildcards>.*))?"),
)


@dataclass
class Job:
    """The lines of one attempt."""

    allocation: Entry
    steps: list[Entry] = field(default_factory=list)
    submit_line: str = ""

    @property
    def id(self) -> str:
        return self.allocation.text("jobidraw", "jobid")

    @property
    def has_ended(self) -> bool:
        return not self.allocation.text("state").upper().startswith(_UNFINISHED)

    @property
    def started_at(self) -> datetime | None:
        return self.allocation.value(_moment, "start", "submit")

    @property
    def elapsed_s(self) -> float:
        entry = self.allocation
        return entry.value(number, "elapsedraw") or entry.value(_seconds, "elapsed") or 0.0

    @property
    def cpus(self) -> float | None:
        return self._tres("cpu") or self.allocation.value(number, "alloccpus", "ncpus", "reqcpus")

    @property
    def gpus(self) -> float | None:
        return self._tres("gres/gpu")

    @property
    def mem_bytes(self) -> float | None:
        def requested(text: str) -> float:
            """Before Slurm 21.08, it ends in c or n: for each CPU, or each node."""
            return _bytes(text.rstrip("cn?"), "M") * ((self.cpus or 1) if text[-1] == "c" else 1)

        return self._tres("mem") or self.allocation.value(requested, "reqmem") or None

    def _tres(self, name: str) -> float | None:
        def amount(text: str) -> float | None:
            if text.endswith("+"):
                return None  # Cut short by an aligned listing.
            found = dict(item.partition("=")[::2] for item in text.split(",")).get(name)
            return (_bytes(found, "M") if name == "mem" else number(found)) if found else None

        return self.allocation.value(amount, "alloctres", "reqtres")


def read(path: Path) -> list[Job]:
    """Return the jobs of a saved listing."""
    needed = (*_NEEDED, ("maxrss",), ("comment", "jobname", "submitline"))
    return _jobs(listing.entries(listing.read_text(path), str(path), needed, _REMEDY))


def ask(*selection: str, fields: str = FIELDS) -> list[Job]:
    """Return the jobs that these options of sacct select."""
    options = ["--parsable2", "--delimiter=\x1f", "--noconvert", "--duplicates"]
    text = _output("sacct", *options, f"--format={fields}", *selection)
    return _jobs(listing.entries(text, "the output of sacct", _NEEDED, "Is it Slurm's sacct?"))


def ask_since(start: str) -> list[Job]:
    """Return this user's jobs since `start`, with their commands where Slurm keeps no comments."""
    jobs = ask(f"--starttime={start}")
    if any(not _name(job) for job in jobs):
        options = ["--noheader", "--parsable2", "--allocations", "--format=JobIDRaw,SubmitLine"]
        try:
            lines = _output("sacct", *options, f"--starttime={start}").splitlines()
        except InputError:  # Before Slurm 21.08.
            return jobs
        commands = dict(line.partition("|")[::2] for line in lines)
        for job in jobs:
            job.submit_line = commands.get(job.id, "")
    return jobs


def polling_s() -> float:
    """Return how often this cluster samples a step's memory."""
    try:
        config = _output("scontrol", "show", "config")
    except InputError:
        return USUAL_POLLING_S
    found = re.search(r"JobAcctGatherFrequency\s*=\s*(?:.*task=)?(\d+)", config)
    return (int(found[1]) or float("inf")) if found else USUAL_POLLING_S


def of_snakemake(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that name a rule, and have run and ended."""
    return [job for job in jobs if job.has_ended and (job.steps or job.elapsed_s) and _name(job)]


def rows(jobs: Sequence[Job], polling_s: float) -> list[Row]:
    """Return a row of the history for each of the jobs that `of_snakemake` gave."""
    found, attempts = [], Counter[tuple]()
    for job in jobs:
        row = _row(job, polling_s)
        same_job = row["session"], row["rule"], str(row["wildcards"])
        row["attempt"] = attempts[same_job] + 1
        attempts[same_job] = 0 if row["status"] == "ok" else row["attempt"]
        found.append(row)
    return found


def _jobs(entries: Sequence[Entry]) -> list[Job]:
    jobs, latest = [], dict[str, Job]()
    for entry in entries:
        job_id, _, step = entry.text("jobid", "jobidraw").partition(".")
        if not re.fullmatch(r"\d+([_+].+)?", job_id) or job_id.endswith("+"):
            raise entry.error(f"{job_id!r} is not the whole id of a job")
        if not step:
            jobs.append(Job(entry, submit_line=entry.text("submitline")))
            latest[job_id] = jobs[-1]
        elif job_id in latest:
            latest[job_id].steps.append(entry)
        else:
            raise entry.error(f"no line of job {job_id} comes before this step's")
    return jobs


def _name(job: Job) -> tuple[str, str] | None:
    """Return a job's rule and its wildcards as Slurm has them, or None if it names no rule."""
    entry, option = job.allocation, _COMMENT_OPTION.search(job.submit_line)
    comment, name = entry.text("comment") or (option[1] if option else ""), entry.text("jobname")
    for text in (comment, name):
        if text.endswith("+") and text.startswith(("rule_", "smk-", "snakejob.")):
            raise entry.error(f"sacct has cut {text!r} short. {_REMEDY}")
    for pattern, text in ((_COMMENT, comment), *((pattern, name) for pattern in _JOB_NAMES)):
        if match := pattern.fullmatch(text):
            return match["rule"], match.groupdict().get("wildcards") or ""
    return None


def _row(job: Job, polling_s: float) -> Row:
    entry, lines = job.allocation, [job.allocation, *job.steps]
    rule, wildcards = _name(job) or ("", "")
    peak = max(line.value(lambda text: _bytes(text, ""), "maxrss") or 0 for line in lines)
    tasks = max(line.value(number, "ntasks") or 1 for line in lines)
    minutes = entry.value(_unless_a_word(number), "timelimitraw")
    limit_s = minutes * 60 if minutes else entry.value(_unless_a_word(_seconds), "timelimit")
    name = entry.text("jobname")
    return {
        "run_id": identifier(ORIGIN, job.id, rule, wildcards, job.elapsed_s),
        "rule": rule,
        "wildcards": _wildcards(wildcards),
        "status": _status(job),
        "exit_code": entry.value(_exit_code, "exitcode"),
        "started_at": job.started_at,
        "wall_s": job.elapsed_s,
        "cpu_s": entry.value(_seconds, "totalcpu"),
        "peak_mem_bytes": peak or None,
        # Slurm gives the peak of the largest task, not of all together.
        "peak_may_be_low": not peak or tasks > 1 or job.elapsed_s < polling_s,
        **dict.fromkeys(("declared_mem_bytes", "reserved_mem_bytes"), job.mem_bytes),
        **dict.fromkeys(("declared_threads", "reserved_threads"), job.cpus),
        **dict.fromkeys(("declared_time_s", "reserved_time_s"), limit_s),
        "reserved_gpus": job.gpus,
        "scope": "allocation",
        "host": entry.text("nodelist"),
        # The Slurm executor gives all the jobs of a workflow's run one name.
        "session": ORIGIN if any(p.fullmatch(name) for p in _JOB_NAMES) else name or ORIGIN,
        "slurm_job_id": job.id,
    }


def _wildcards(text: str) -> dict[str, str]:
    """Parse a job's wildcards. Those of the Slurm executor have no names, and stay one text."""
    pairs = [item.partition("=") for item in text.split(",")]
    if all(equals for _, equals, _ in pairs):
        return {name: value for name, _, value in pairs}
    return {"wildcards": text} if text else {}


def _status(job: Job) -> str:
    state = job.allocation.text("state").upper()
    if state.startswith("COMPLETED"):
        return "ok"
    if any(step.text("state").upper().startswith("OUT_OF_M") for step in job.steps):
        return "out_of_memory"
    for start, cause in _CAUSES.items():
        if state.startswith(start):
            return cause
    raise job.allocation.error(f"{state!r} is not a state of Slurm's")


def _bytes(text: str, usual_unit: str) -> float:
    amount = text.upper().rstrip("KMGTP")
    unit = text.upper().removeprefix(amount) or usual_unit
    return number(amount) * 1024 ** ["", *"KMGTP"].index(unit)


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)", text)
    if not match or (match[1] and not match[2]):
        raise ValueError("expected a time such as 1-02:03:04")
    days, hours, minutes, seconds = (float(p.replace(",", ".")) for p in match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _unless_a_word(parse: Callable[[str], float]) -> Callable[[str], float | None]:
    """Return a parser that gives None for a limit such as UNLIMITED or Partition_Limit."""
    return lambda text: None if text[0].isalpha() else parse(text)


def _exit_code(text: str) -> int:
    code, _, signal = text.partition(":")
    return int(number(code)) or -int(number(signal or "0"))


def _moment(text: str) -> datetime:
    if text.isdecimal():
        return datetime.fromtimestamp(int(text), UTC)
    if not re.match(r"\d{4}-\d\d-\d\d", text):
        raise ValueError("expected a time such as 2025-01-31T09:30:00")
    return datetime.fromisoformat(text).astimezone(UTC)


def _output(*command: str) -> str:
    environment = os.environ | {"SLURM_TIME_FORMAT": "%s"}
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", env=environment, timeout=_TIMEOUT_S
        )
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not installed here. {_REMEDY}") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{command[0]} gave no answer within {_TIMEOUT_S} s") from None
    if done.returncode:
        raise InputError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
