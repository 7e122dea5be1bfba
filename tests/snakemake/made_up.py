"""A session whose jobs never run: the test says how each attempt went."""

from phasefit.monitor import Recording, journal
from phasefit.snakemake.jobs import MB, Amounts, Job, JobKey, Rule, Task
from phasefit.snakemake.options import Options
from phasefit.snakemake.session import Session

SNAKEMAKE_MB = 450


def session(folder, site_limit=lambda task, name: None, **options):
    made = Session(Options(history=folder, **options), Amounts(None, None, 0), notify=print)
    made.request_builder = type(made.request_builder)(
        made.request_builder.limits, (SNAKEMAKE_MB - 50) // 2, site_limit
    )
    return made


def task(name="a", mem_mb=4000, place="slurm", told=(), size=1000, attempt=1, retries=0, **job):
    key, declared = JobKey.of("work", {"sample": name}), Amounts(mem_mb, 60, 1)
    own = Job(key, Rule("work", told=frozenset(told)), declared, size, code_hash="code", **job)
    resources = {"mem_mb": mem_mb, "runtime": 60, "_cores": 1}
    return Task(name, (key,), (own,), resources, place, attempt, retries)


def start(session, task):
    """What the attempt reserves."""
    session.issue(request := session.request_for(task))
    return request.amounts


def use(session, task, mb, status="ok"):
    """Write the journal of an attempt. With no `status` it stays open."""
    (spec,) = session.specs_of(task)
    recording = Recording(spec.job(), session.history, spec.run_id).__enter__()
    begun = {"event": "start", "t": 0, "pid": 1, "scope": "command", "resident": None}
    exited = {"event": "exit", "t": 10, "status": status, "code": 0, "largest_bytes": 0}
    for record in [begun, [10, int(mb * MB), 1, 0, 0, None, None], *[exited] * bool(status)]:
        journal.append(str(spec.follower().path), record)
    if status:
        recording.finish(status)


def finish(session, task, mb):
    reserved = start(session, task)
    use(session, task, mb)
    session.succeeded(task)
    return reserved


def taught(folder, mb=100, **options):
    made = session(folder, **options)
    for name in "vwxyz":
        finish(made, task(name), mb)
    return made
