"""What each attempt of a job reserves, from the first sibling's end to the last raise."""

import pytest

from phasefit import history
from tests.snakemake.made_up import SNAKEMAKE_MB, finish, session, start, task, taught, use


def attempts(run, needed_mb, declared=lambda attempt: 4000, retries=0):
    """(attempt, MB) for each submission, where Slurm kills whatever has less than it needs."""
    seen, attempt = [], 1
    while attempt <= retries + 1:
        job = task(mem_mb=declared(attempt), attempt=attempt, retries=retries)
        seen.append((attempt, start(run, job).mem_mb))
        if seen[-1][1] >= needed_mb:
            break
        attempt += not run.failed(job, "out_of_memory")
    return seen


def test_the_declared_amount_comes_first_then_the_users_ladder_then_our_raises(tmp_path):
    (_, fitted), *rest = attempts(taught(tmp_path), 20_000, lambda n: 2000 * n, retries=2)
    assert fitted < 700
    assert rest == [(1, 2000), (2, 4000), (3, 6000), (3, 12_000), (3, 24_000)]


def test_raises_stop_at_the_sites_limit_which_never_cuts_a_declaration(tmp_path):
    assert attempts(session(tmp_path / "a", lambda *_: 6000), 9000) == [(1, 4000), (1, 6000)]
    assert attempts(session(tmp_path / "b", lambda *_: 3000), 9000) == [(1, 4000)]


def test_a_second_kill_restores_everything(tmp_path):
    run, job = taught(tmp_path), task()
    fitted = start(run, job)
    assert run.failed(job, "timeout")
    job = task()
    assert start(run, job) == fitted._replace(runtime=60)
    assert run.failed(job, "out_of_memory")
    assert start(run, task()) == job.declared


@pytest.mark.parametrize(
    ("place", "cause", "mb", "status", "again"),
    [
        ("slurm", None, 5, "failed", False),
        ("slurm", None, 200, "failed", True),  # Its heap may have been a share of the limit.
        ("slurm", "killed", 200, "killed", False),
        ("slurm", "refused", 0, None, True),
        ("cluster", None, 5, None, True),
        ("local", None, 100, "failed", False),
    ],
)
def test_a_failure_that_fitting_may_explain_gets_one_attempt_as_declared(
    tmp_path, place, cause, mb, status, again
):
    run = taught(tmp_path)
    for expected in (again, False):
        reserved = start(run, job := task(place=place))
        use(run, job, mb, status)
        assert run.failed(job, cause) == expected
    assert reserved == job.declared


def test_a_job_with_retries_of_its_own_gets_no_further_attempt_for_an_error(tmp_path):
    run = taught(tmp_path)
    for attempt in (1, 2):
        reserved = start(run, job := task(attempt=attempt, retries=1))
        use(run, job, 300, "failed")
        assert not run.failed(job)
    assert reserved == job.declared


def test_no_more_than_declared_is_asked_for_until_a_run_has_needed_it(tmp_path):
    run, job = taught(tmp_path, mb=3800), task()
    assert start(run, job).mem_mb == 4000
    run.failed(job, "out_of_memory")
    assert start(run, task("b")).mem_mb > 5000


def test_a_sibling_that_ends_lowers_the_others_and_one_that_grows_raises_them(tmp_path):
    run, waiting = session(tmp_path), task("c")
    assert run.request_for(waiting).amounts.mem_mb == finish(run, task("a"), 200).mem_mb == 4000
    assert 200 < run.request_for(waiting).amounts.mem_mb - SNAKEMAKE_MB < 400
    start(run, growing := task("b"))
    use(run, growing, 1500, status=None)
    run.catch_up()
    assert 1500 < run.request_for(waiting).amounts.mem_mb - SNAKEMAKE_MB < 2000


def test_what_a_job_is_told_settles(tmp_path):
    told = []
    for _ in range(8):
        run, job = session(tmp_path), task(mem_mb=500, place="local", told=["mem_mb"])
        start(run, job)
        told.append(run.specs_of(job)[0].told.get("mem_mb", 500))
        use(run, job, 0.5 * told[-1])
        run.succeeded(job)
    assert 250 < told[-1] < 500 and len(set(told[1:])) == 1


def test_a_job_that_fails_on_what_it_was_told_is_told_its_declaration_and_remembered(tmp_path):
    run, job = taught(tmp_path), task(place="local", told=["mem_mb"])
    fitted = start(run, job)
    use(run, job, 1, "failed")
    assert run.failed(job)
    job = task(place="local", told=["mem_mb"])
    assert finish(run, job, 100) == job.declared
    assert not run.specs_of(job)[0].told
    assert list(history.runs(tmp_path).status[-2:]) == ["out_of_memory", "ok"]
    assert start(run, task("b", place="local")).mem_mb > fitted.mem_mb


def test_record_only_changes_nothing_and_still_records_kills(tmp_path):
    taught(tmp_path)
    run, job = session(tmp_path, record_only=True), task(mem_mb=300, fixed={"mem_mb": ""})
    assert start(run, job) == job.declared
    assert not run.failed(job, "out_of_memory")
    assert history.runs(tmp_path).status.iloc[-1] == "out_of_memory"


@pytest.mark.filterwarnings("ignore::phasefit.history.DamagedFileWarning")
def test_a_history_that_cannot_be_read_stops_nothing(tmp_path, monkeypatch):
    def stale(*_):
        raise OSError(116, "Stale file handle")

    taught(tmp_path)
    monkeypatch.setattr("phasefit.history.run_arrays.latest_runs", stale)
    monkeypatch.setattr("phasefit.monitor.Follower.poll", stale)
    run = session(tmp_path)
    assert finish(run, task(), 100).mem_mb == 4000
    start(run, job := task("b"))
    assert run.failed(job, "out_of_memory")
