"""Jobs that samplers get wrong. Each reports what it really used, as the kernel told it.

    python monitoring_workloads.py NAME TRUTH_FILE [MIB [LEAD_S]]

Each process that nobody in the job waits for appends its CPU time, and its children's, to the
file. The peak is written by whoever knows it.
"""

import mmap
import os
import resource
import signal
import sys
import time

MIB = 2**20


def note(kind, amount):
    with open(sys.argv[2], "a") as truth:  # noqa: PTH123
        truth.write(f"{kind} {amount}\n")


def kernel_says(file, key):
    with open(f"/proc/{file}") as lines:  # noqa: PTH123
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith(key))


def note_high_water():
    note("peak", kernel_says("self/status", "VmHWM:"))


def note_cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    note("cpu", time.process_time() + children.ru_utime + children.ru_stime)


def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass


def fork(work):
    if pid := os.fork():
        return pid
    work()
    os._exit(0)


def together(count, prepare):
    """Children that each hold what `prepare` returns, all at once, for a while."""
    ready, release = os.pipe(), os.pipe()

    def hold():
        held = prepare()
        os.write(ready[1], b".")
        os.read(release[0], 1)
        del held

    children = [fork(hold) for _ in range(count)]
    for _ in children:
        os.read(ready[0], 1)
    time.sleep(1.5)
    shares = (kernel_says(f"{pid}/smaps_rollup", "Pss:") for pid in [os.getpid(), *children])
    note("peak", sum(shares))
    os.write(release[1], b"." * count)
    for child in children:
        os.waitpid(child, 0)


def late_spike(size, lead_s):
    time.sleep(lead_s)
    len(b"x" * size)
    note_high_water()
    burn(0.2)
    time.sleep(0.5)


def brief(size, _):
    held = b"x" * size
    burn(0.2 - time.process_time())
    note_high_water()
    del held


def forked_sharing(size, _):
    held = b"x" * size
    together(4, lambda: burn(0.05))
    del held


def mapped_sharing(size, _):
    with mmap.mmap(-1, size) as shared:
        for offset in range(0, size, mmap.PAGESIZE):
            shared[offset] = 1
        together(4, lambda: sum(shared[offset] for offset in range(0, size, mmap.PAGESIZE)))


def copied_on_write(size, _):
    held = bytearray(b"x") * (size // 4)

    def overwrite():
        held[:: mmap.PAGESIZE] = bytes(len(held) // mmap.PAGESIZE)

    together(3, overwrite)


def adding_up(size, _):
    together(4, lambda: b"x" * (size // 4))


def short_children(size, _):
    for _ in range(50):
        os.waitpid(fork(lambda: burn(0.02)), 0)
    os.waitpid(fork(lambda: (len(b"x" * size), note_high_water())), 0)


def orphans(size, _):
    done = os.pipe()

    def orphan():
        os.setsid()
        held = b"x" * size
        burn(0.4)
        note_high_water()
        del held
        note_cpu()

    os.waitpid(fork(lambda: fork(orphan)), 0)
    os.close(done[1])
    os.read(done[0], 1)
    time.sleep(0.2)


def idle_pool(size, lead_s):
    """Hundreds of workers, which are slow to read, and hold their memory only briefly."""
    go, full, stop = os.pipe(), os.pipe(), os.pipe()
    count = min(size // MIB, 800)

    def work():
        os.read(go[0], 1)
        held = b"x" * (size // count)
        os.write(full[1], b".")
        os.read(stop[0], 1)
        del held

    children = [fork(work) for _ in range(count)]
    time.sleep(lead_s + 1)
    os.write(go[1], b"." * count)
    for _ in children:
        os.read(full[0], 1)
    time.sleep(1.5)
    note("peak", sum(kernel_says(f"{pid}/smaps_rollup", "Pss:") for pid in children))
    os.write(stop[1], b"." * count)
    for child in children:
        os.waitpid(child, 0)


def ignored_children(size, _):
    """The kernel discards their counts, so each notes its own."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    held = b"x" * size
    note_high_water()
    del held
    time.sleep(0.5)
    for _ in range(20):
        done = os.pipe()
        fork(lambda: (burn(0.04), note_cpu()))
        os.close(done[1])
        os.read(done[0], 1)


def ended_main_thread(size, _):
    import ctypes
    import threading

    def work():
        time.sleep(0.3)
        other = fork(lambda: (b"x" * (size // 2), time.sleep(1.5)))
        held = b"x" * (size // 2)
        time.sleep(1)
        note("peak", size // 2 + kernel_says("thread-self/status", "VmRSS:"))
        os.waitpid(other, 0)
        del held
        note_cpu()
        os._exit(0)

    threading.Thread(target=work).start()
    ctypes.CDLL(None).pthread_exit(None)


def files_in_memory(size, _):
    """A third each: a closed file, a file with no name, and a mapped one that must count once."""
    import ctypes  # conda-forge's Python has no `os.memfd_create`.

    closed, part = f"/dev/shm/phasefit-test-{os.getpid()}", size // 3
    nameless, mapped = (ctypes.CDLL(None).memfd_create(b"file", 0) for _ in range(2))
    with open(closed, "wb") as file:  # noqa: PTH123
        for descriptor in (file.fileno(), nameless, mapped):
            for _ in range(part // MIB):
                os.write(descriptor, bytes(MIB))
    resident = kernel_says("self/status", "VmRSS:")
    with mmap.mmap(mapped, 0) as pages:
        sum(pages[:: mmap.PAGESIZE])
        burn(0.3)
        time.sleep(1)
    os.unlink(closed)  # noqa: PTH108
    os.close(nameless)
    os.close(mapped)
    note("peak", part // MIB * MIB * 3 + resident)


WORKLOADS = {
    work.__name__: work
    for work in (
        *(late_spike, brief, forked_sharing, mapped_sharing),
        *(copied_on_write, adding_up, short_children, orphans),
        *(idle_pool, ignored_children, ended_main_thread, files_in_memory),
    )
}


def command(name, truth, mib=300, lead_s=1):
    return [sys.executable, "-I", "-S", __file__, name, str(truth), str(mib), str(lead_s)]


def read_truth(truth):
    """(peak bytes, CPU seconds)."""
    notes = [line.split() for line in truth.read_text().splitlines()]
    return tuple(
        sum(float(amount) for kind, amount in notes if kind == wanted) for wanted in ("peak", "cpu")
    )


if __name__ == "__main__":
    WORKLOADS[sys.argv[1]](int(sys.argv[3]) * MIB, float(sys.argv[4]))
    note_cpu()
    os._exit(0)
