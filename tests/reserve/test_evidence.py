"""Which earlier runs apply to a job, and how far."""

import json

import numpy as np
import pytest

from benchmarks import first_run
from phasefit.history import run_arrays
from phasefit.reserve import Declared, Fits

MB = 10**6
DECLARED = Declared(mem_bytes=8000 * MB, time_s=3600)


def run(mb, features=(), **columns):
    return {
        "rule": "a",
        "status": "ok",
        "code_hash": "code",
        "input_bytes": 1000,
        "wall_s": 10,
        "peak_mem_bytes": mb * MB,
        "outline_mem_bytes": [mb * MB] * 64,
        "features": json.dumps(dict(features)),
    } | columns


def reserved(runs, features=(), input_bytes=1000):
    fits = Fits(run_arrays.of_rows(runs))
    return (
        fits.reserve("a", input_bytes, DECLARED, "code", features=dict(features)).memory.value / MB
    )


@pytest.mark.parametrize(
    "name", ["params.k", "wildcards.k", "config.k", "input.ref", "unpacked input"]
)
def test_memory_follows_the_feature_that_explains_it(name):
    sizes = np.random.default_rng(0).integers(900, 5000, 8)
    runs = [
        run(20 + 10 * k, {name: k}, input_bytes=size)
        for k, size in zip(range(10, 90, 10), sizes, strict=True)
    ]
    assert 170 < reserved(runs, {name: 15}, 2000) < 220
    assert 1220 < reserved(runs, {name: 120}, 2000) < 1800
    assert reserved(runs, {name: 700}, 2000) > 7020


def test_memory_may_rise_as_a_parameter_falls():
    runs = [run(10_000 / width, {"params.bin": width}) for width in (100, 50, 40, 25, 20, 10)]
    assert 2000 < reserved(runs, {"params.bin": 5}) < 4000


def test_an_index_that_explains_nothing_costs_little_until_it_is_far_out():
    runs = [run(100 + i % 3, {"wildcards.i": i}) for i in range(3, 12)]
    assert max(reserved(runs, {"wildcards.i": i}) for i in (0, 7, 20)) < 130
    assert reserved(runs, {"wildcards.i": 1000}) == 8000


@pytest.mark.parametrize(("old", "new"), [(21, 31), (21, 20), ("fast", "sensitive")])
def test_a_setting_that_never_varied_and_now_does_gets_the_declared_amount(old, new):
    runs = [run(100, {"params.mode": old})] * 6
    assert reserved(runs, {"params.mode": old}) < 130
    assert reserved(runs, {"params.mode": new}) == 8000


def test_each_choice_of_a_setting_has_its_own_runs():
    runs = [run(3000, {"config.mode": "slow"})] * 12 + [run(100, {"config.mode": "fast"})] * 12
    assert 3000 < reserved(runs, {"config.mode": "slow"}) < 3500
    assert reserved(runs, {"config.mode": "fast"}) < 130


def test_a_text_that_differs_for_every_job_is_no_choice():
    runs = [run(100, {"params.tag": str(i) + "x"}) for i in range(4)]
    assert reserved(runs, {"params.tag": "new"}) < 130


def test_a_far_larger_input_goes_back_to_the_declared_amount():
    runs = [run(100)] * 6
    near, further, far = (reserved(runs, input_bytes=size) for size in (1500, 4000, 10_000))
    assert near < 200 < further < far == 8000


def test_a_job_behind_a_pipe_is_judged_by_what_feeds_it():
    runs = [run(10 * fed, {"upstream": fed}, input_bytes=0) for fed in range(4, 10)]
    assert 120 < reserved(runs, {"upstream": 12}, None) < 200
    assert reserved([run(100)] * 6, {"upstream": 12}, None) == 8000


def test_a_peak_that_may_be_low_raises_an_estimate_and_never_lowers_one():
    low, sure = run(50, peak_may_be_low=True), run(500)
    assert reserved([low] * 9) == reserved([sure] * 3 + [low] * 6) == 8000
    assert reserved([low, sure, low, sure, sure]) == reserved([sure] * 3)
    assert reserved([sure] * 3 + [run(2000, peak_may_be_low=True)]) > 2000


@pytest.mark.parametrize("size", [1000, None])
def test_imported_runs_count_for_less_than_our_own(size):
    def imported(mb):
        return [run(mb, origin="sacct", code_hash="", input_bytes=size)] * 20

    assert 1.2 * reserved([run(500)] * 20) < reserved(imported(500)) < 1000
    assert reserved(imported(3000) + [run(500)] * 3) == reserved([run(500)] * 3)


def test_first_runs_of_real_workflows_save_two_fifths_and_are_rarely_killed(reference_data):
    for name in ("eager", "methylseq"):
        found = first_run.replay(reference_data / f"nextflow/trace_{name}.csv.gz")
        assert found["share"] <= 0.6 and found["killed_attempts"] <= 0.02 * found["jobs"]
