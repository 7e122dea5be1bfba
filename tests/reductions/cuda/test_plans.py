"""Each place where the GPU keeps a reduction object, against the plain Python function."""

import dataclasses

import numpy as np
import pytest

from phasefit import reduction
from phasefit.errors import InputError, TranslationError
from phasefit.mining.loops.mixture import sum_components
from phasefit.reductions.cuda.plan import Home

random = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return random.normal(size=shape).astype(dtype)


def agree(loop, *arguments, homes=None, options=None):
    """Run a loop both ways on copies, and check where the plan put the named objects."""
    plan = loop.explain(*arguments, device="cuda", options=options)
    for name, home in (homes or {}).items():
        assert f"{name}: {home.value}" in plan
    ours, plain = ([np.copy(a) if np.ndim(a) else a for a in arguments] for _ in range(2))
    ours.append(loop(*ours, device="cuda", options=options))
    plain.append(loop.py_func(*plain))
    for found, expected in zip(ours, plain, strict=True):
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-4)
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
    ("count", "width", "homes"),
    [
        (5, 2, {"sums": Home.COLUMNS, "counts": Home.COLUMNS, "total": Home.REGISTERS}),
        (60, 35, {"sums": Home.OWNED_SHARED, "counts": Home.ATOMIC_SHARED}),
        (3000, 4, {"sums": Home.OWNED_GLOBAL, "peaks": Home.ATOMIC_SHARED}),
        (70_000, 1, {"sums": Home.ATOMIC_GLOBAL, "peaks": Home.ATOMIC_GLOBAL}),
    ],
)
def test_an_objects_home_follows_its_size(gpu, count, width, homes):
    agree(group_sums, *groups(2500, count, width), homes=homes)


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
    homes = dict.fromkeys(["bands", "pairs"], Home.OWNED_SHARED)
    agree(odd_nests, normal(450, 13), 0.5, *objects, homes=homes)


@reduction
def running(x, sums):
    for i in range(x.shape[0]):
        so_far = 0.0
        for j in range(x.shape[1]):
            so_far += x[i, j]
            sums[j] += so_far


def test_a_value_carried_within_a_row_is_added_atomically_and_the_plan_says_so(gpu):
    arguments = normal(100, 70), np.zeros(70)
    agree(running, *arguments, homes={"sums": Home.ATOMIC_SHARED})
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
@pytest.mark.parametrize(("count", "width"), [(5, 2), (60, 35), (3000, 4)])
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


@pytest.mark.parametrize(("count", "width"), [(5, 2), (60, 35)])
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


class Foreign:
    """All that phasefit sees of a CuPy or PyTorch array."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (array.address, False),
            "version": 3,
        }


@pytest.mark.cuda(seeds=1)
def test_arrays_on_the_card_are_used_in_place(gpu):
    x, expected = normal(700, 4), marks(700)
    on_card = [gpu.upload(array) for array in expected]
    mark(Foreign(gpu.upload(x)), 5, *map(Foreign, on_card), device="cuda")
    mark.py_func(x, 5, *expected)
    for found, array in zip(on_card, expected, strict=True):
        np.testing.assert_allclose(gpu.download(found), array, rtol=1e-5)
