"""Measures one job: opens its journal, starts the supervisor, and writes the job's end.

with Recording(Job("sort")) as recording:
    subprocess.run(recording.wrap(["sort", "words.txt"]), check=True)
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn, Self

from phasefit.files import StrPath
from phasefit.markers import MARKS_VARIABLE
from phasefit.monitor import journal, proc
from phasefit.monitor.follower import Follower, journal_path

# Without `site` the interpreter starts in half the time, and no user's setting can break it.
_LAUNCHER = "import sys; sys.path += {!r}; from phasefit.monitor.supervisor import main; main()"


@dataclass(frozen=True)
class Job:
    """What is known of one attempt before it starts."""

    rule: str
    wildcards: Mapping[str, str] = field(default_factory=dict)
    attempt: int = 1
    input_bytes: int | None = 0
    code_hash: str = ""
    reserved_mem_bytes: float | None = None
    declared_mem_bytes: float | None = None
    reserved_threads: int | None = None
    declared_threads: int | None = None
    reserved_time_s: float | None = None
    declared_time_s: float | None = None
    reserved_gpus: int | None = None
    overhead_bytes: float | None = None  # What the workflow engine holds beside the job.
    slurm_job_id: str | None = field(default_factory=lambda: os.environ.get("SLURM_JOB_ID"))
    session: str = ""
    command: str = ""
    parents: Sequence[str] = ()  # The run ids of the jobs that made its inputs.
    reads_resources: Sequence[str] = ()  # Those that its command or script is told.
    features: str = ""  # JSON: what its needs may follow, such as parameters and input sizes.
    told_mem_bytes: int | None = None  # Where it was told less memory than it declares.

    def as_record(self) -> dict:
        return vars(self) | {
            "wildcards": {str(k): str(v) for k, v in self.wildcards.items()},
            "parents": " ".join(self.parents),
            "reads_resources": " ".join(sorted(self.reads_resources)),
        }


def new_run_id() -> str:
    """Return an id that is unique without coordination, and that sorts by time."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(5).hex()}"


class Recording:
    """One attempt of a job. Where the journal cannot be written, the job runs unmeasured."""

    def __init__(self, job: Job, directory: StrPath = ".phasefit", run_id: str | None = None):
        self.job = job
        self.run_id = run_id or new_run_id()
        self._directory = Path(directory).absolute()
        self._path = journal_path(self._directory, self.run_id)
        self._origin_s = 0.0
        self._open = self._watching_process = False

    def __enter__(self) -> Self:
        self._origin_s = time.monotonic()
        header = {
            "journal": journal.VERSION,
            "run_id": self.run_id,
            "started_at": time.time(),
            "host": os.uname().nodename,
            "pid_space": proc.pid_space(),
            "owner": proc.identity(os.getpid()),
            "job": self.job.as_record(),
        }
        try:
            proc.Process(os.getpid())
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()
            journal.append(str(self._path), header)
            self._open = True
        except OSError as error:
            with suppress(OSError):
                self._path.unlink()
            _warn(f"{self.job.rule} runs unmeasured: {error}")
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.finish("ok")
        elif (status := self.exit_status()) != "ok":
            self.finish(status)
        else:
            self.finish("killed" if issubclass(kind, KeyboardInterrupt) else "failed")

    def wrap(self, argv: Sequence[str]) -> list[str]:
        """Return the command line that runs `argv` measured. A job may run several in turn."""
        if not self._open or self._watching_process:
            return list(argv)
        return [*self._supervisor_command("command"), *argv]

    def become(self, argv: Sequence[str]) -> NoReturn:
        """Replace this process by `argv`, measured as the whole job. That frees our memory."""
        for changed_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(changed_by_python, signal.SIG_DFL)
        line = [*self._supervisor_command("job"), *argv] if self._open else list(argv)
        os.execvp(line[0], line)

    @contextmanager
    def this_process(self) -> Iterator[None]:
        """Measure the calling process and all its descendants for the length of the block."""
        from phasefit.monitor.supervisor import adopt_orphans

        sidecar = self._start_sidecar()
        if sidecar is None:
            yield
            return
        outer_marks = os.environ.get(MARKS_VARIABLE, "")
        os.environ[MARKS_VARIABLE] = str(self._path.with_suffix(journal.MARKS_SUFFIX))
        self._watching_process = True
        adopt_orphans(True)
        try:
            yield
        finally:
            # Closing the pipe would not do, since forked workers may hold it open.
            sidecar.communicate(b".")
            adopt_orphans(False)
            self._watching_process = False
            os.environ[MARKS_VARIABLE] = outer_marks

    def exit_status(self) -> str:
        """Return how the last command ended: ok, failed, killed or out_of_memory."""
        follower = Follower(self._directory, self.run_id)
        follower.poll()
        return follower.exit_status

    def finish(self, status: str) -> None:
        """End the record. Only the first call counts."""
        if self._open:
            self._open = False
            end = {"event": "end", "t": time.monotonic() - self._origin_s, "status": status}
            try:
                journal.append(str(self._path), end)
            except OSError as error:
                _warn(f"the record of {self.job.rule} is incomplete: {error}")

    def _start_sidecar(self) -> subprocess.Popen | None:
        if not self._open:
            return None
        try:
            pipe = subprocess.PIPE
            sidecar = subprocess.Popen(self._supervisor_command("process"), stdin=pipe, stdout=pipe)
        except OSError as error:
            _warn(f"{self.job.rule} runs unmeasured: {error}")
            return None
        assert sidecar.stdout
        sidecar.stdout.read()  # Ends once it has taken its first reading.
        return sidecar

    def _supervisor_command(self, role: str) -> list[str]:
        folders = [str(Path(__file__).parents[2])]
        if (nvml := find_spec("pynvml")) and nvml.origin:
            folders.append(str(Path(nvml.origin).parent))
        launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER.format(folders)]
        return [*launch, str(self._path), repr(self._origin_s), role]


def _warn(message: str) -> None:
    with suppress(OSError):
        print(f"phasefit: {message}", file=sys.stderr, flush=True)
