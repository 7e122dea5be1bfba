"""Each place where the GPU keeps a reduction object, against the plain Python function."""

import dataclasses

import numpy as np
import pytest

from phasefit import reduction
from phasefit.errors import InputError, TranslationError
from phasefit.mining.loops.mixture import sum_components
from phasefit.reductions.cuda.plan import Storage

random = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return random.normal(size=shape).astype(dtype)


def agree(loop, *arguments, storages=None, options=None, atol=2e-4):
    """Run a loop both ways on copies, and check where the plan put the named objects."""
    plan = loop.explain(*arguments, device="cuda", options=options)
    for name, storage in (storages or {}).items():
        assert f"{name}: {storage.value}" in plan
    ours, plain = ([np.copy(a) if np.ndim(a) else a for a in arguments] for _ in range(2))
    ours.append(loop(*ours, device="cuda", options=options))
    plain.append(loop.py_func(*plain))
    for found, expected in zip(ours, plain, strict=True):
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=2e-5, atol=atol)
        else:
            np.testing.assert_array_equal(found, expected)
    return ours


@reduction
def group_sums(keys, values, sums, counts, peaks):
    total = 0.0
    for i in range(len(keys)):
        if values[i, 0] > 1:
            continue
        for j in range(values.shape[1]):
            sums[keys[i], j] += values[i, j]
        counts[keys[i]] += 1
        peaks[keys[i]] = max(peaks[keys[i]], values[i, 0])
        total += values[i, 0]
    return total


def groups(rows, count, width):
    keys = random.integers(-count, count, size=rows)
    objects = np.ones((count, width)), np.ones(count, np.int32), np.full(count, -9, np.float32)
    return keys, normal(rows, width), *objects


@pytest.mark.parametrize(
    ("count", "width", "storages"),
    [
        (
            5,
            2,
            {
                "sums": Storage.THREAD_SHARED,
                "counts": Storage.THREAD_SHARED,
                "total": Storage.REGISTERS,
            },
        ),
        (60, 20, {"sums": Storage.OWNED_SHARED, "counts": Storage.ATOMIC_SHARED}),
        (9000, 4, {"sums": Storage.SECOND_PASS, "peaks": Storage.ATOMIC_SHARED}),
        (70_000, 1, {"sums": Storage.ATOMIC_GLOBAL, "peaks": Storage.ATOMIC_GLOBAL}),
    ],
)
def test_an_objects_storage_follows_its_size(gpu, count, width, storages):
    agree(group_sums, *groups(2500, count, width), storages=storages)


@reduction
def odd_nests(x, scale, bands, pairs):
    for i in range(x.shape[0]):
        sign = 1 if x[i, 0] > 0 else -1
        for a in range(1, 11):
            left = sign * x[i, a]
            for b in range(a, 13):
                if x[i, b] < 1:
                    pairs[a, b] += left * x[i, b - a]
                else:
                    pairs[b, a] -= scale
            for b in range(3):
                bands[1, a] += x[i, a + b]
        sign = 2 * sign
        if x[i, 1] > 0:
            bands[0, 0] += sign


def test_owners_keep_to_bounds_branches_and_the_values_of_the_moment(gpu):
    objects = np.zeros((2, 40)), np.zeros((13, 13))
    storages = dict.fromkeys(["bands", "pairs"], Storage.OWNED_SHARED)
    agree(odd_nests, normal(450, 13), 0.5, *objects, storages=storages)


@reduction
def running(x, sums):
    for i in range(x.shape[0]):
        so_far = 0.0
        for j in range(x.shape[1]):
            so_far += x[i, j]
            sums[j] += so_far


def test_a_value_carried_within_a_row_is_added_atomically_and_the_plan_says_so(gpu):
    arguments = normal(100, 70), np.zeros(70)
    agree(running, *arguments, storages={"sums": Storage.ATOMIC_SHARED})
    assert "last bits may vary" in running.explain(*arguments, device="cuda")


def mixture(rows, width, count):
    means, factors = normal(count, width), np.triu(normal(count, width, width)) / 4
    sums = np.zeros(count), np.zeros(means.shape), np.zeros(factors.shape)
    return normal(rows, width), means, factors, normal(count), means, *sums


@pytest.mark.cuda(seeds=1)
@pytest.mark.parametrize(
    "options",
    [
        {"staging": False, "shared_parameters": False, "unroll": False},
        {"prefetch": False, "narrow_partials": False, "threads": 256, "patch": 1},
        {"thread_copies": False, "threads": 32, "rows_per_thread": 1},
        {"ownership": False},
        {"thread_copies": False, "block_copies": False},
    ],
    ids="+".join,
)
def test_every_optimisation_can_be_switched_off(gpu, options):
    arguments = mixture(300, 6, 3)
    default = sum_components.source(*arguments, target="cuda")
    for name, value in options.items():
        assert sum_components.source(*arguments, target="cuda", options={name: value}) != default
    agree(sum_components, *arguments, options=options)


def test_local_arrays_too_large_for_a_thread_are_refused():
    with pytest.raises(TranslationError, match="too many for a GPU thread"):
        sum_components.source(*mixture(9, 1, 9000), target="cuda")


def test_an_unknown_option_is_named():
    with pytest.raises(InputError, match="'simd' is no option on a GPU"):
        running.source(normal(9, 3), np.zeros(3), target="cuda", options={"simd": False})


@pytest.mark.cuda(seeds=1)
@pytest.mark.parametrize("rows", [0, 1, 33, 1024, 1025])
def test_rows_need_not_fill_a_tile(gpu, rows):
    agree(group_sums, *groups(rows, 5, 2))


@pytest.mark.cuda(seeds=1)
@pytest.mark.parametrize(("count", "width"), [(5, 2), (60, 20), (9000, 4)])
def test_any_order_of_threads_gives_the_same_bits(gpu, count, width):
    keys, values, *objects = groups(2500, count, width)
    values *= 10.0 ** random.integers(-20, 1, size=values.shape)
    results = set()
    for _ in range(3):
        sums = np.zeros((count, width))
        total = group_sums(keys, values, sums, *objects[1:], device="cuda")
        results.add((sums.tobytes(), total))
    assert len(results) == 1


@reduction
def add_up(values, total):
    for i in range(len(values)):
        total[0] += values[i]


@pytest.mark.cuda(seeds=1)
def test_a_long_float32_sum_keeps_its_digits(gpu):
    values, total = np.full(300_000, 0.1, np.float32), np.zeros(1)
    add_up(values, total, device="cuda", options={"threads": 32})
    assert total[0] == pytest.approx(values.sum(dtype=np.float64), rel=2e-6)


@pytest.mark.parametrize(("count", "width"), [(5, 2), (60, 20)])
def test_the_first_index_out_of_range_is_reported_and_nothing_is_added(gpu, count, width):
    keys, values, sums, *rest = groups(2500, count, width)
    keys[[1700, 2400]], values[[1700, 2400], 0] = [count, -(2**40)], 0
    with pytest.raises(IndexError, match="iteration 1700"):
        group_sums(keys, values, sums, *rest, device="cuda")
    assert (sums == 1).all()


@reduction
def mark(x, start, doubled, signs, sums):
    for i in range(start, x.shape[0]):
        for j in range(x.shape[1]):
            doubled[i, j] = 2 * x[i, j]
            sums[j] += x[i, j]
        if x[i, 0] > 0:
            signs[i] = 1


def marks(rows):
    return np.zeros((rows, 4), np.float32), np.full(rows, 7, np.int8), np.zeros(4)


@pytest.mark.cuda(seeds=1)
def test_rows_too_many_for_the_card_stream_through_it(gpu, monkeypatch):
    x = np.asfortranarray(normal(9000, 4))
    small = dataclasses.replace(gpu.properties, memory_bytes=x.nbytes // 2)
    monkeypatch.setattr(gpu, "properties", small)
    launches = gpu.counts["launches"]
    agree(mark, x, 5, *marks(9000))
    assert gpu.counts["launches"] - launches > 16


@reduction
def nearest_sums(x, centers, sums, squares):
    for i in range(x.shape[0]):
        best, least = 0, np.inf
        for k in range(centers.shape[0]):
            distance = 0.0
            for j in range(x.shape[1]):
                distance += (x[i, j] - centers[k, j]) ** 2
            if distance < least:
                best, least = k, distance
        if x[i, 0] > 1:
            continue
        for a in range(x.shape[1]):
            sums[best, a] += x[i, a]
            for b in range(a % 7, min(a, 40) + 1):
                squares[a, b] += least * x[i, a] * x[i, b]


def test_wide_rows_are_transposed_tiled_and_summed_in_a_second_pass(gpu):
    arguments = normal(150, 270), normal(11, 270), np.ones((11, 270)), np.ones((270, 41))
    plan = nearest_sums.explain(*arguments, device="cuda")
    assert "x: transposed" in plan and "iterations at once" in plan
    storages = dict.fromkeys(["sums", "squares"], Storage.SECOND_PASS)
    # The terms of a square cancel, and their sizes add up to about 50,000 in float32.
    agree(nearest_sums, *arguments, storages=storages, atol=1e-2)


@pytest.mark.cuda(seeds=1)
def test_a_second_pass_takes_local_arrays_and_rows_in_chunks(gpu, monkeypatch):
    monkeypatch.setattr("phasefit.reductions.cuda.workspace._SCRATCH_BYTES", 70 * 4 * 61)
    options = {"threads": 32}
    agree(
        sum_components,
        *mixture(150, 7, 60),
        storages={"squares": Storage.SECOND_PASS},
        options=options,
    )


@pytest.mark.cuda(seeds=1)
def test_an_object_too_long_to_compile_its_length_still_has_owners(gpu):
    agree(group_sums, *groups(300, 66_000, 17), storages={"sums": Storage.SECOND_PASS})


@pytest.mark.cuda(seeds=1)
def test_an_object_beyond_the_default_shared_memory_stays_in_it(gpu):
    arguments = groups(1100, 2200, 3)
    assert "extern __shared__" in group_sums.source(*arguments, target="cuda")
    agree(group_sums, *arguments, storages={"sums": Storage.OWNED_SHARED})
