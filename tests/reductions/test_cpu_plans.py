"""What the CPU generator promises beyond the right answer."""

import math
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

from benchmarks.loop_cases import CASES
from phasefit import reduction
from phasefit.translate.llvm import native
from tests.reductions.compare import INNER, VECTOR, agree, on_cpu

TARGETS = {
    "avx2": native.Target("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma"),
    "sse2": native.Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2"),
    "neon": native.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
}


@reduction
def layer(x, weights, gradient, winners):
    loss = 0.0
    for i in range(x.shape[0]):
        best, winner = -np.inf, 0
        for k in range(weights.shape[0]):
            z = 0.0
            for j in range(x.shape[1]):
                z += x[i, j] * weights[k, j]
            if z > best:
                best, winner = z, k
            for j in range(x.shape[1]):
                gradient[k, j] += z * x[i, j]
        winners[winner] += 1
        loss += np.log(1 + np.exp(best))
    return loss


def arguments(rows=200, columns=11):
    draw = np.random.default_rng(0)
    x, weights = (draw.random((n, columns), np.float32) for n in (rows, 6))
    return x, weights, np.zeros((6, columns)), np.zeros(6, int)


def with_options(**options):
    return {"device": "cpu", "options": VECTOR["options"] | options}


@pytest.mark.parametrize(
    "change",
    [
        *({"vectors": 1}, {"tile": 1}, {"simd": False}, {"copies": False}, {"fuse": False}),
        *({"constant_shapes": False}, {"transpose": False}, {"prefetch": False}),
        *({"lane_partials": False}, {"narrow_partials": False}, {"vector_math": False}),
    ],
    ids=str,
)
def test_each_option_changes_the_code_and_not_the_answer(change):
    given = arguments()
    before, after = (layer.source(*given, options=VECTOR["options"] | c) for c in ({}, change))
    assert before != after
    agree(layer, given, with_options(**change), rtol=1e-5)


@pytest.mark.parametrize("name", ["avx2", "sse2"])
def test_narrower_vectors_run(name, monkeypatch):
    if "+avx2" not in native.host().features.split(","):
        pytest.skip("this CPU has no AVX2")
    monkeypatch.setattr(native, "host", lambda: TARGETS[name])
    assert f"{8 * TARGETS[name].vector_bytes}-bit" in layer.explain(*arguments(), **VECTOR)
    for columns in (3, 11):
        agree(layer, arguments(columns=columns), VECTOR, rtol=1e-5)


def test_it_compiles_to_vector_code_for_arm(monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = TARGETS["neon"].machine()
    except RuntimeError:
        pytest.skip("this llvmlite has no AArch64 back end")
    monkeypatch.setattr(native, "host", lambda: TARGETS["neon"])
    source = layer.source(*arguments(), options={"simd": True})
    assert "fmla\tv" in machine.emit_assembly(native.optimise(source, machine))


def run(given, **options):
    x, weights, gradient, winners = given
    gradient = np.zeros_like(gradient)
    loss = layer(x, weights, gradient, winners.copy(), **with_options(**options))
    return loss, gradient.tobytes()


def test_the_same_threads_give_the_same_bits_even_when_called_at_once():
    given = arguments(100_000)
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(run, [given] * 6))) == 1


def test_it_runs_in_a_forked_child():
    given = arguments()
    expected = run(given)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(run(given) != expected)
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_long_float32_sums_keep_their_digits():
    @reduction
    def moments(x, products):
        total = np.float32(0)
        for i in range(len(x)):
            total += x[i, 0]
            for j in range(x.shape[1]):
                products[j] += x[i, 0] * x[i, j]
        return total

    x, products = np.full((2_000_000, 2), 0.1, np.float32), np.zeros(2, np.float32)
    assert moments(x, products, device="cpu") == np.float32(len(x) * float(x[0, 0]))
    np.testing.assert_allclose(products, len(x) * float(x[0, 0]) ** 2, rtol=5e-6)


def test_a_large_object_is_not_copied_for_each_thread():
    @reduction
    def scatter(keys, values, sums, counts, peaks):
        for i in range(len(keys)):
            sums[keys[i]] += values[i]
            counts[keys[i]] += 1
            peaks[keys[i]] = max(peaks[keys[i]], values[i])

    size, keys = 300_000, np.arange(400_000) % 3
    sums, counts, peaks = np.zeros(size), np.zeros(size, np.int32), np.zeros(size, np.float32)
    given = keys, np.arange(len(keys), dtype=float), sums, counts, peaks
    assert scatter.explain(*given, **VECTOR).count("updated atomically") == 3
    scatter(*given, **VECTOR)
    np.testing.assert_array_equal(sums[:3], np.bincount(keys, given[1]))
    np.testing.assert_array_equal(counts[:3], np.bincount(keys))
    np.testing.assert_array_equal(peaks[:4], [399_999, 399_997, 399_998, 0])


def test_a_second_process_compiles_nothing(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "from phasefit import reduction\n"
        "from phasefit.translate.llvm import native\n"
        "@reduction\n"
        "def total(n):\n"
        "    result = 0\n"
        "    for i in range(n):\n"
        "        result += i\n"
        "    return result\n"
        "if sys.argv[1] == 'warm':\n"
        "    native.optimise = None\n"
        "assert total(5, device='cpu') == 10\n"
    )
    for state in ("cold", "warm"):
        environment = os.environ | {"PHASEFIT_CACHE": str(tmp_path / "cache")}
        subprocess.run([sys.executable, script, state], env=environment, check=True)


@reduction
def few_groups(keys, x, sums, counts, lows):
    for i in range(x.shape[0]):
        if x[i, 0] > -1:
            for j in range(x.shape[1]):
                sums[keys[i], j] += x[i, j] * x[i, 0]
            counts[keys[i]] += 1.0
            lows[keys[i]] = min(lows[keys[i]], x[i, 1])


@pytest.mark.parametrize("masking", [True, False])
def test_rows_that_choose_among_few_targets(masking):
    draw = np.random.default_rng(0)
    keys, x = draw.integers(-3, 3, 20_011), draw.normal(size=(20_011, 3)).astype(np.float32)
    sums, counts, lows = np.zeros((3, 3)), np.zeros(3), np.full(3, np.inf)
    placement = {"device": "cpu", "options": {"simd": True, "masking": masking}}
    plan = few_groups.explain(keys, x, sums, counts, lows, **placement)
    assert plan.count("partials in each lane") == 3 * masking
    few_groups(keys, x, sums, counts, lows, **placement)
    groups = [x[(keys % 3 == group) & (x[:, 0] > -1)].astype(float) for group in range(3)]
    assert counts.tolist() == [len(rows) for rows in groups]
    assert lows.tolist() == [rows[:, 1].min() for rows in groups]
    np.testing.assert_allclose(sums, [rows[:, 0] @ rows for rows in groups], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "plan"),
    [
        *(
            (name, "along its innermost")
            for name in ("sparse_row_sums", "stencil_2d", "close_pairs")
        ),
        *((name, "across the lanes") for name in ("nearest_center", "binary_search", "fir_filter")),
    ],
)
def test_the_accesses_choose_where_the_lanes_run(name, plan):
    given = CASES[name].arguments(np.random.default_rng(0), lambda rows: rows // 2)
    assert plan in reduction(CASES[name].function).explain(*given, device="cpu")


@reduction
def segments(starts, values, shift, out):
    largest, total = -np.inf, 0.0
    for i in range(len(out)):
        low = np.inf
        for k in range(starts[i], starts[i + 1]):
            low = np.minimum(low, values[k + shift])
            largest = max(largest, values[k])
            total += 0 if math.isnan(values[k]) else math.sqrt(values[k])
        out[i] = low
    return largest, total


def test_an_inner_loop_keeps_its_checks_and_its_nans():
    starts, values, out = np.array([0, 0, 70, 150, 140]), np.arange(150.0), np.zeros(4)
    values[100] = np.nan
    for shift in (0, -9):
        agree(segments, (starts, values, shift, out), INNER)
    with pytest.raises(IndexError, match="iteration 2"):
        segments(starts, values, 1, out, **INNER)
    with pytest.raises(ValueError, match=r"domain.* iteration 1"):
        segments(starts, values - 1, 0, out, **INNER)


def test_few_rows_with_long_inner_loops_use_every_thread(monkeypatch):
    monkeypatch.setattr("phasefit.threads.count", lambda: 4)
    given = np.arange(9) * 100_000, np.ones(800_000), 0, np.zeros(8)
    assert "4 threads" in segments.explain(*given, device="cpu")


@on_cpu
def test_integers_of_any_size_divide_exactly(placement):
    @reduction
    def divide(a, b, out):
        for i in range(len(a)):
            out[i] = a[i] // b[i], a[i] % b[i], a[i] // 7, a[i] % 8

    draw, bits = np.random.default_rng(0), np.repeat(np.arange(2, 63), 16)
    a, b = draw.integers(-(2**bits), 2**bits), draw.integers(-(2**bits), 2**bits) >> bits // 2 | 1
    agree(divide, (a, b, np.zeros((len(a), 4), int)), placement)


@reduction
def endless(rows, stuck, counts):
    for i in range(rows):
        value = i
        while i == stuck and value != -1:
            value = (value * 5 + 1) % 1024
        counts[0] += math.sin(value)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("arguments", [(10**15, -1), (64, 63)], ids=["many rows", "one row"])
def test_a_signal_handler_runs_during_a_loop_and_can_stop_it(arguments, threads):
    counts, alarms = np.zeros(1), []

    def alarm(*_):
        if len(alarms) == 1:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt
        alarms.append(1)

    placement = {"device": "cpu", "options": {"threads": threads, "simd": True}}
    endless.compile(*arguments, counts, **placement)
    previous = signal.signal(signal.SIGVTALRM, alarm)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 0.1)
            endless(*arguments, counts, **placement)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert not counts.any()
    agree(endless, (100, -1, counts), placement)


def test_a_guard_spares_only_the_checks_that_it_implies():
    @reduction
    def neighbours(u, far, out):
        for i in range(len(u)):
            for j in range(u.shape[1]):
                if i > 0 and j < u.shape[1] - 1:
                    out[i, j] = u[i - 1, j + 1] + u[i - 2, j - 1]
                if far and j <= u.shape[1] - 1:
                    out[i, j] += u[i, j + 1]

    u = np.random.default_rng(0).random((9, 40))
    agree(neighbours, (u, False, np.zeros_like(u)), INNER)
    with pytest.raises(IndexError, match=r"u\[i, j \+ 1\]"):
        neighbours(u, True, np.zeros_like(u), **INNER)


@reduction
def running_sums(keys, x, out, sums):
    for i in range(len(x)):
        if keys[i] < 0:
            continue
        for j in range(1, x.shape[1]):
            out[i, j] = out[i, j - 1] + x[i, j]
        for j in range(x.shape[1]):
            sums[keys[i], j] += out[i, j]


@pytest.mark.parametrize(
    ("columns", "dtype"), [(3, np.float64), (7, np.uint8), (9, np.float32), (37, np.float64)]
)
def test_a_block_of_outputs_is_transposed_and_written_back(columns, dtype):
    draw = np.random.default_rng(0)
    x, out = draw.integers(20, size=(2, 500, columns)).astype(dtype)
    given = draw.integers(-9, 40, 500), x, out, np.zeros((40, columns))
    assert "out: each block is transposed" in running_sums.explain(*given, **VECTOR)
    agree(running_sums, given, VECTOR)


def test_negative_indices_from_data_wrap_after_their_variable_changes():
    @reduction
    def follow(successors, out):
        for i in range(len(out)):
            at = i
            for _ in range(3):
                out[i] += successors[at]
                at = successors[at]
                out[i] += 100 * successors[at]

    successors = np.random.default_rng(0).integers(-50, 50, 50)
    agree(follow, (successors, np.zeros(50, int)), INNER)
    successors[7] = -51
    with pytest.raises(IndexError):
        follow(successors, np.zeros(50, int), **INNER)
