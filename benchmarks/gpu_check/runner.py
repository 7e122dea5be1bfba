"""Running a stage: each step is a process, so that a crash or a hang hides nothing else."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from phasefit.results.gpu import GPU_CHECK

ROOT = Path(__file__).resolve().parents[2]
STAGE_LIMIT_S = 450

Row = dict[str, Any]


class Options(NamedTuple):
    rehearse: bool
    only: str
    peers: Mapping[str, Path]

    @property
    def size(self) -> tuple[str, ...]:
        """The flag that asks a command for toy sizes, in a rehearsal."""
        return ("--quick",) if self.rehearse else ()


@dataclass(frozen=True)
class Step:
    name: str
    command: Sequence[object] = ()
    limit_s: float = STAGE_LIMIT_S
    measures: bool = False  # The command takes `--output FILE` and writes GPU_CHECK rows there.
    emulates: bool = False  # The command turns to the emulator by itself where there is no card.
    skip: str = ""  # Why it cannot run.


class Stage(NamedTuple):
    steps: Callable[[Options, Path], Iterable[Step]]  # The path is a folder for what it keeps.
    at_once: int = 1


class Check:
    """The results of one card. Running a step again replaces its rows and keeps the others."""

    def __init__(self, output: Path, card: str, options: Options) -> None:
        if options.rehearse:
            output = output.with_stem(f"{output.stem}-rehearsal")
        self.output, self.card, self.options = output, card, options
        self.rows: list[Row] = GPU_CHECK.read_arrow(output).to_pylist() if output.exists() else []
        self._folder = output.with_suffix("")
        self._running: set[subprocess.Popen[bytes]] = set()

    def run(self, name: str, stage: Stage) -> bool:
        """Run a stage, saving after every step, and say whether none failed."""
        self._folder.mkdir(parents=True, exist_ok=True)
        steps = stage.steps(self.options, self._folder)
        deadline, passed = time.monotonic() + STAGE_LIMIT_S, True
        pool = ThreadPoolExecutor(min(stage.at_once, os.cpu_count() or 1))
        try:
            started = [
                pool.submit(self._step, name, step, deadline)
                for step in steps
                if self.options.only in step.name
            ]
            for done in as_completed(started):
                outcome, *measured = done.result()
                self._keep(outcome, measured)
                print("{stage} {step}: {status}. {detail}".format(**outcome), flush=True)
                passed &= outcome["status"] != "failed"
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in list(self._running):
                _stop(process)
        return passed

    def _keep(self, outcome: Row, measured: list[Row]) -> None:
        key = {name: outcome[name] for name in ("card", "stage", "step")}
        untimed = {"time_s": None} if self.options.rehearse else {}
        self.rows = [row for row in self.rows if not key.items() <= row.items()]
        self.rows += [outcome, *(row | key | untimed for row in measured)]
        GPU_CHECK.write(self.output, self.rows, device=self.card)

    def _step(self, stage: str, step: Step, deadline: float) -> list[Row]:
        outcome = {"card": self.card, "stage": stage, "step": step.name}
        if step.skip:
            return [outcome | {"status": "skipped", "detail": step.skip}]
        log = self._folder / f"{stage}-{step.name.replace('/', '-')}.log"
        with tempfile.TemporaryDirectory() as scratch:
            table = Path(scratch, "rows.parquet")
            command = [*step.command, *(("--output", table) if step.measures else ())]
            limit_s = min(step.limit_s, deadline - time.monotonic())
            fault = self._execute(command, log, limit_s, step.emulates)
            measured = GPU_CHECK.read_arrow(table).to_pylist() if table.exists() else []
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        status, detail = ("failed", f"{fault}; see {log}") if fault else ("passed", last_line)
        return [outcome | {"status": status, "detail": detail}, *measured]

    def _execute(self, command: list[object], log: Path, limit_s: float, emulates: bool) -> str:
        """What went wrong, if anything did."""
        paths = [ROOT / "src", ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
        if self.options.rehearse and not emulates:
            paths.insert(0, ROOT / "tests/emulator/everywhere")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        if self.options.rehearse:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        with log.open("w") as file:
            if limit_s <= 0:
                return "The stage had no time left for it: run it with --only"
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=file,
                cwd=ROOT,
                env=environment,
                start_new_session=True,
            )
        self._running.add(process)
        try:
            return f"Exit status {status}" if (status := process.wait(limit_s)) else ""
        except subprocess.TimeoutExpired:
            _stop(process)
            return f"Stopped after {limit_s:.0f} s"
        finally:
            self._running.discard(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
