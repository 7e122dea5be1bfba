"""The one-line include, under plain `snakemake`, and what the user can say about fitting."""

import re

import pytest

from benchmarks.harness.workflows import MB, Workflow

# Beside a test that fills /dev/shm, the first run's peaks would be in doubt, and nothing fitted.
pytestmark = pytest.mark.xdist_group("shared_memory")

WORK = "./hold 100:1.2; echo {resources.mem_mb} {resources.mem_mib} $OMP_NUM_THREADS"
SNAKEFILE = f"""
    from phasefit.snakemake import fit

    fit(workflow, skip=["left_*"], fit_threads="allowed", keep_threads=["timed"], tell="allowed")
    fit(workflow, environment=lambda rule: {{"LETTERS": str(len(rule))}})

    rule all:
        input: "blind told allowed timed pinned left_out marked".split()

    rule blind:
        output: "blind"
        threads: 4
        resources: mem_mb=lambda wildcards, threads: 1000 * threads, runtime="2h"
        shell: "{WORK} > {{output}}"

    use rule blind as timed with:
        output: "timed"

    use rule blind as pinned with:
        output: "pinned"

    use rule blind as left_out with:
        output: "left_out"

    use rule blind as marked with:
        output: "marked"
        resources: mem_mb=4000, phasefit="off"

    rule told:
        output: "told"
        threads: 4
        resources: mem_mb=4000
        shell: "{WORK} {{threads}} > {{output}}; echo $LETTERS > {{output}}.extra"

    use rule told as allowed with:
        output: "allowed"

    use rule told as unmade with:
        output: "unmade"

    rule later:
        input: "unmade"
        output: "later"
        resources: mem_mb=500
        shell: "touch {{output}}"
"""
RUN = ["--cores", 32, "--scheduler", "greedy", "--forceall"]
PINS = ["--set-resources", "pinned:mem=3GB", "--set-threads", "pinned=3"]


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    workflow = Workflow.of(tmp_path_factory.mktemp("fitting"), SNAKEFILE)
    for _ in range(2):
        workflow.run(*RUN, *PINS, plain=True)
    return workflow


def told(workflow, rule):
    return [int(word) for word in workflow.read(rule).split()]


def threads(workflow, rule):
    return list(workflow.runs(rule).reserved_threads)


def test_a_job_is_told_what_it_declares_and_reserves_less(workflow):
    assert told(workflow, "blind")[:2] == [4000, 3815]
    declared, fitted = workflow.runs("blind").reserved_mem_bytes / MB
    assert declared == 4000 and 100 < fitted < 400


def test_a_job_that_opts_in_is_told_what_was_reserved_for_it(workflow):
    mem_mb, mem_mib, *_ = told(workflow, "allowed")
    assert list(workflow.runs("allowed").reserved_mem_bytes) == [4000 * MB, mem_mb * MB]
    assert 100 < mem_mb < 400
    assert mem_mib == pytest.approx(mem_mb * MB / 2**20, abs=1)


def test_threads_are_lowered_where_the_command_cannot_tell(workflow):
    assert threads(workflow, "blind")[1] < 4
    assert told(workflow, "blind")[2] == 4


def test_threads_stay_where_the_output_could_change_or_the_job_is_timed(workflow):
    assert threads(workflow, "told") == threads(workflow, "timed") == [4, 4]
    assert told(workflow, "told")[2:] == [4, 4]


def test_threads_are_lowered_where_the_user_allows_it(workflow):
    lowered = threads(workflow, "allowed")[1]
    assert lowered < 4
    assert told(workflow, "allowed")[2:] == [lowered, lowered]


def test_commands_get_the_environment_for_their_rule(workflow):
    assert told(workflow, "told.extra") + told(workflow, "allowed.extra") == [4, 7]


def test_the_command_line_wins(workflow):
    assert told(workflow, "pinned")[::2] == [3000, 3]
    assert threads(workflow, "pinned") == [3, 3]


@pytest.mark.parametrize("rule", ["left_out", "marked"])
def test_a_rule_can_be_left_out(workflow, rule):
    assert told(workflow, rule)[::2] == [4000, 4]
    assert workflow.runs(rule).empty


def test_a_dry_run_explains_and_limits_cap(workflow):
    before = len(workflow.runs())
    output = workflow.run(
        *RUN, *PINS, "--dry-run", "--phasefit-max-mem-mb=90", "--", "all", "later"
    )
    assert re.search(r"blind +mem_mb +4000 +90 +\w.*; capped at 90", output)
    assert re.search(r"blind +runtime +120 +\d\d? +\w", output)
    assert re.search(r"told +threads +4 +4 +its output may depend on them", output)
    assert re.search(r"pinned +mem_mb +3000 +90 +set by --set-resources", output)
    assert re.search(r"later +mem_mb +500 +\? +its input does not exist yet", output)
    assert len(workflow.runs()) == before


def test_what_set_resources_gives_is_fitted_on_request_above_the_floor(workflow):
    options = ["--phasefit-fit-set-resources", "--phasefit-min-mem-mb", 555, "--phasefit-margin=20"]
    output = workflow.run(*RUN, *PINS, "--dry-run", *options)
    assert re.search(
        r"pinned +mem_mb +3000 +555 +\w.*20% more by request; raised to the floor", output
    )


def test_a_misspelt_rule_is_refused(workflow):
    output = workflow.run(*RUN, "--phasefit-skip", "timde", status=1)
    assert "timde, which is no rule here. Did you mean timed?" in output
    assert "Traceback" not in output
