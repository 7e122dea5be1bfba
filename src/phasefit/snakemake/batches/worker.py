"""What runs in a shared allocation: it packs the jobs that it is handed, and ends with them.

    python -m phasefit.snakemake.batches.worker FOLDER CORES MEGABYTES SECONDS

Each job gets the Snakemake process that it would have had in an allocation of its own. That is
forked from this one, which has imported Snakemake once for all of them.
"""

import gc
import math
import os
import shlex
import signal
import sys
import time
from collections.abc import Hashable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
from snakemake import cli

from phasefit.monitor import proc
from phasefit.reserve.packing import Budget, Curve, Forecast, Tracker
from phasefit.snakemake import entry, job_process, job_specs
from phasefit.snakemake.batches.mailbox import COMMANDS, EVENTS, Mailbox
from phasefit.snakemake.packed_job import PackedJob
from phasefit.snakemake.packer import Packer

# Snakemake is taken to be gone after this long without a message.
_ORPHANED_S = 30
_READ_EVERY_S = 0.1
# Slurm signals an allocation's processes one by one. So a job's failure is reported only after this
# long, by when the worker would have got its signal too.
_BLAME_AFTER_S = 0.5
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

Command = dict[str, Any]


class Worker:
    def __init__(self, folder: Path, budget: Budget, limit_s: float) -> None:
        self._mail = Mailbox(folder / COMMANDS, folder / EVENTS)
        self._is_rerun = (folder / EVENTS).stat().st_size > 0
        self._packer = Packer(budget, enforced=True, notify=lambda text: print(text, flush=True))
        self._ends_at = time.monotonic() + limit_s - (time.time() - psutil.Process().create_time())
        self._commands: dict[Hashable, Command] = {}
        self._pids: dict[Hashable, int] = {}
        self._failures: list[tuple[float, Hashable, int]] = []
        self._is_closing = self._is_signalled = False
        self._read_at = 0.0

    def serve(self) -> Command | None:
        """Run jobs until the allocation is closed, and return None.

        In each process that it forks for a job, it returns at once with that job's command.
        """
        for number in _ENDING_SIGNALS:
            signal.signal(number, self._note_signal)
        # If an administrator requeues the allocation, its jobs have moved on.
        if not self._is_rerun:
            self._mail.send("ready", left_s=self._ends_at - time.monotonic())
        while not (self._is_rerun or self._is_signalled):
            self._reap()
            self._packer.watch()
            self._exchange_mail()
            if self._mail.silent_s > _ORPHANED_S:
                print("ending, since Snakemake has gone silent", flush=True)
                break
            if self._is_closing and not (self._commands or self._failures):
                break
            while (key := self._packer.next_start()) is not None:
                if self._commands[key]["limit_s"] > self._ends_at - time.monotonic():
                    self._packer.remove(key)
                    self._mail.send("declined", number=self._commands.pop(key)["number"])
                elif not self._fork(key):
                    return self._commands[key]
            time.sleep(self._packer.pause_s if self._pids else _READ_EVERY_S)
        self._end()
        return None

    def _note_signal(self, *_: object) -> None:
        self._is_signalled = True

    def _exchange_mail(self) -> None:
        if time.monotonic() - self._read_at < _READ_EVERY_S:
            return
        self._read_at = time.monotonic()
        self._mail.flush()
        for command in self._mail.receive():
            self._is_closing |= command["type"] == "close"
            if command["type"] == "job":
                self._commands[command["number"]] = command
                job = PackedJob(
                    command["name"], Tracker(_forecast(command)), command["unseen_bytes"]
                )
                self._packer.add(command["number"], job, command["priority"])

    def _fork(self, key: Hashable) -> int:
        if pid := os.fork():
            self._pids[key] = pid
            issued = job_specs.decode(self._commands[key]["specs"])
            self._packer.start(key).followers = [spec.follower() for spec in issued.values()]
            self._mail.send("started", number=key)
        return pid

    def _reap(self) -> None:
        for key, pid in list(self._pids.items()):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if not reaped:
                continue
            _kill_group(pid)
            del self._pids[key], self._commands[key]
            code = os.waitstatus_to_exitcode(status)
            if self._packer.ended(key).is_requeued and code:
                self._mail.send("requeued", number=key)
            elif code:
                self._failures.append((time.monotonic() + _BLAME_AFTER_S, key, code))
            else:
                self._mail.send("ended", number=key, code=0)
        while self._failures and self._failures[0][0] < time.monotonic() and not self._is_signalled:
            _, key, code = self._failures.pop(0)
            self._mail.send("ended", number=key, code=code)

    def _end(self) -> None:
        """Kill all that still runs, and then write "closed", after which the jobs run elsewhere."""
        self._is_signalled = True
        self._reap()
        self._packer.resume_all()
        others = {process.pid for process in proc.Tree(os.getpid()).read()} - {os.getpid()}
        for pid in self._pids.values():
            _kill_group(pid)
        for pid in others:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        self._mail.send("closed")
        self._mail.flush()


def _forecast(command: Command) -> Forecast:
    return Forecast(
        memory=Curve.of(*command["memory"]),
        threads=command["threads"],
        cores=command["cores"] and Curve.of(*command["cores"]),
        duration_s=command["duration_s"] or math.inf,
    )


def _kill_group(pid: int) -> None:
    """Kill what a job has left running, as the end of an allocation of its own would."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _run_directly(arguments: str) -> list[str]:
    """Split a job's arguments, without those that start a second Snakemake through `srun`."""
    words = shlex.split(arguments.replace(" --executor slurm-jobstep --jobs 1", ""))
    return [word for word in words if not word.startswith("--slurm-jobstep-")]


def _run_job(command: Command) -> None:
    """Run a job's Snakemake in this newly forked process."""
    os.setpgid(0, 0)
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Path(command["log"]).parent.mkdir(parents=True, exist_ok=True)
    with Path(command["log"]).open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    os.environ["SLURM_CPUS_PER_TASK"] = str(command["threads"])
    issued, arguments = job_specs.decode(command["specs"]), _run_directly(command["arguments"])
    entry.run_snakemake(job_process.arguments_for(arguments, issued, shared=True), issued)


def main() -> None:
    folder, cores, mem_mb, limit_s = sys.argv[1:]
    # Load once, before any fork, what Snakemake imports only as it starts.
    cli.get_argument_parser()
    with suppress(ImportError):
        import_module("smart_open")
    if not (mailbox := Path(job_specs.unescape(folder))).is_dir():
        return  # Its run is over.
    budget = Budget(float(mem_mb) * 1e6, int(cores))
    worker = Worker(mailbox, budget, float(limit_s))
    # Otherwise each job's garbage collector would touch, and so copy, the shared pages.
    gc.freeze()
    if command := worker.serve():
        _run_job(command)


if __name__ == "__main__":
    main()
