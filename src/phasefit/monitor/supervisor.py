"""The small process that measures a job. Its arguments are one of these:

    JOURNAL ORIGIN command ARGV...   run ARGV as its child
    JOURNAL ORIGIN job ARGV...       the same, and then end the journal
    JOURNAL ORIGIN process           watch its own parent until standard input has a byte or ends

ORIGIN is the journal's start on the monotonic clock. As a parent it passes on signals and the exit
status. It is also a subreaper, so orphans become its children, and `wait4` gives their totals.
"""

import ctypes
import errno
import os
import resource
import signal
import sys
from contextlib import suppress

from phasefit.markers import MARKS_VARIABLE
from phasefit.monitor import cgroup, journal, proc
from phasefit.monitor.sampler import Sampler

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SI_KERNEL = 0x80
_KEYBOARD_SIGNALS = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
_STOPPING_SIGNALS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}


def main() -> None:
    path, origin, role, *argv = sys.argv[1:]
    if role == "process":
        _watch_parent(path, float(origin))
    else:
        _supervise(path, float(origin), argv, ends_job=role == "job")


def adopt_orphans(adopt: bool) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, adopt)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _watch_parent(path: str, origin_s: float) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    parent = os.getppid()
    sampler = Sampler(path, origin_s, parent, "process")
    sampler.exclude_the_past()
    sampler.start()
    os.close(1)  # Tells the parent to begin.
    os.read(0, 1)
    sampler.finish({}, None)


def _supervise(path: str, origin_s: float, argv: list[str], ends_job: bool) -> None:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child_exit = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    adopt_orphans(True)
    environment = _original_environment()
    environment[MARKS_VARIABLE.encode()] = os.fsencode(
        path.removesuffix(journal.SUFFIX) + journal.MARKS_SUFFIX
    )
    own_bytes, oom_kills = proc.Process(os.getpid()).resident, cgroup.oom_kills()
    sampler = Sampler(path, origin_s, os.getpid(), "command")

    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGCHLD, on_child_exit)
        _become(argv, environment, mask)
    # A reader must see the end of a stream when the command closes it.
    os.closerange(0, 2)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    with suppress(RuntimeError):  # No thread to be had: the job goes unmeasured.
        sampler.start()

    code = _wait_for(child, sampler, own_bytes)
    status = journal.status_of(code, cgroup.oom_kills() > oom_kills)
    if sampler.is_alive():
        sampler.finish({"code": code, "status": status}, status if ends_job else None)
    _exit_like(code)


def _original_environment() -> dict[bytes, bytes]:
    """Return the environment that this process was given, to which Python may have added."""
    entries = (entry.partition(b"=") for entry in proc.read("/proc/self/environ").split(b"\0"))
    return {name: value for name, _, value in entries if name}


def _become(argv: list[str], environment: dict[bytes, bytes], mask: set) -> None:
    """In the forked child, undo the supervisor's signal settings and execute the command."""
    try:
        # SIGKILL is the one signal that cannot be passed on by hand.
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for changed_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(changed_by_python, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            os.execvpe(argv[0], argv, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            os.execve("/bin/sh", ["sh", "-c", '"$@"', "sh", *argv], environment)  # No #! line.
    except OSError as error:
        os.write(2, os.fsencode(f"phasefit: cannot run {argv[0]}: {error.strerror}\n"))
        os._exit(127 if error.errno == errno.ENOENT else 126)
    finally:
        os._exit(126)


def _wait_for(child: int, sampler: Sampler, own_bytes: int) -> int:
    """Pass signals on and reap orphans until `child` ends; return its exit code."""
    code = None
    while code is None:
        received = signal.sigwaitinfo(signal.valid_signals())
        if received.si_signo != signal.SIGCHLD:
            _pass_on(received, child)
            continue
        with suppress(ChildProcessError):
            while (reaped := os.wait4(-1, os.WNOHANG))[0]:
                sampler.add_reaped(reaped[2], own_bytes)
                if reaped[0] == child:
                    code = os.waitstatus_to_exitcode(reaped[1])
    return code


def _pass_on(received: signal.struct_siginfo, child: int) -> None:
    # The terminal signals the whole process group, so the child has those already.
    from_terminal = received.si_code == _SI_KERNEL and received.si_signo in _KEYBOARD_SIGNALS
    if not from_terminal and received.si_pid not in (child, os.getpid()):
        with suppress(OSError):
            os.kill(child, received.si_signo)
    if received.si_signo in _STOPPING_SIGNALS:
        signal.raise_signal(received.si_signo)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {received.si_signo})  # Stops here.
        signal.pthread_sigmask(signal.SIG_BLOCK, {received.si_signo})


def _exit_like(code: int) -> None:
    """End this process as the command ended, by the same signal or with the same code."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        signal.raise_signal(-code)
    os._exit(code if code >= 0 else 128 - code)
