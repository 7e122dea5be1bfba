"""A translated function means what the plain one does, inside its loops and around them."""

import linecache
import math
import pickle
import subprocess
import sys
import types

import cloudpickle
import numba
import numpy as np
import pytest

from phasefit import TranslationError, reduction
from tests.reductions.compare import agree, everywhere, load, on_cpu

CPU = {"device": "cpu"}
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


@everywhere
def test_a_variable_has_the_type_of_the_path_that_its_row_took(placement):
    @reduction
    def shades(pixels, stamps, out):
        for i in range(len(pixels)):
            level = pixels[i]
            if level < 50:
                level = 200
            out[i, 0] = level * 3
            out[i, 1] = max(pixels[i], 130) * 2
            out[i, 4] = -(level if i % 2 else 1.5)
            earliest = math.inf
            for j in range(i % 3):
                earliest = min(earliest, stamps[i, j])
            if earliest < math.inf:
                out[i, 2] = earliest
            found = False
            if pixels[i] > 100:
                found = pixels[i] > 9
            out[i, 3] = found + found

    draw = np.random.default_rng(0)
    pixels, stamps = draw.integers(256, size=99, dtype=np.uint8), draw.integers(2**62, size=(99, 2))
    agree(shades, (pixels, stamps, np.zeros((99, 5), np.int64)), placement)


@on_cpu
@pytest.mark.parametrize("stamps", [2**60 + np.arange(70) % 9, np.zeros(3, np.uint64), []])
def test_an_extreme_that_starts_infinite_keeps_an_integers_digits(stamps, placement):
    @reduction
    def span(stamps):
        first, last = math.inf, -math.inf
        for stamp in stamps:
            first = min(first, stamp)
            if stamp > last:
                last = stamp
        return first, last

    assert repr(span(stamps, **placement)) == repr(span.py_func(stamps))


def test_a_helper_under_njit_has_numbas_arithmetic(tmp_path):
    texts = ["a + b", "a - b", "a * b", "a // b", "a % b", "a << 9", "a >> 1", "a ^ b", "-a", "~a"]
    texts += ["a * 0.1", "a ** 3", "abs(a)", "(a > b) + (a > 0)", "max(a, b) * a", "a / b"]
    source = f"""\
import numba
@numba.njit
def helper(a, b):
    return {", ".join(texts)}
def loop(x, y, out):
    for i in range(len(x)):
        out[i] = helper(x[i], y[i])
"""
    loop = reduction(load(source, tmp_path).loop)
    for left, right in ((np.int32, np.int32), (np.uint8, np.int16)):
        x, y = np.array([100_000, -7, 200]).astype(left), np.array([90_000, 3, 250]).astype(right)
        agree(loop, (x, y, np.zeros((3, len(texts)))), CPU)


def test_a_hash_under_njit_keeps_all_its_bits():
    scramble = numba.njit(lambda key: np.uint64(key) * np.uint64(0x9E3779B97F4A7C15))

    @reduction
    def spread(keys, counts):
        for key in keys:
            code = scramble(key)
            counts[(code >> 3) % len(counts)] += code > 2**62

    agree(spread, (np.arange(100), np.zeros(7, int)), CPU)


def test_a_helpers_declared_types_hold():
    narrow = numba.njit("int8(int32)")(lambda a: a * 3)

    @reduction
    def total(x):
        result = 0
        for value in x:
            result += narrow(value)
        return result

    agree(total, (np.arange(100, dtype=np.int32),), CPU)


WEIGHTS, SETTINGS = [1.0, 2.0], {"shift": 1.0}


def test_nothing_that_a_loop_reads_goes_stale(monkeypatch):
    module, record = types.ModuleType("settings"), types.SimpleNamespace(table=np.ones(2))
    module.LIMIT = 2.0

    def cost(value, factor=2):
        return factor * value

    @reduction
    def total(x, module, record):
        result = 0.0
        for i in range(len(x)):
            if x[i] > module.LIMIT:
                result += cost(x[i]) * WEIGHTS[i % 2] + SETTINGS["shift"] + record.table[i % 2]
        return result

    def other_cost(value, factor=2):
        return factor + value

    monkeypatch.setitem(globals(), "WEIGHTS", [1.0, 2.0])
    changes = [
        lambda: None,
        lambda: setattr(module, "LIMIT", 5.0),
        lambda: setattr(record, "table", np.arange(2)),
        lambda: setattr(cost, "__defaults__", (3,)),
        lambda: setattr(cost, "__code__", other_cost.__code__),
        lambda: WEIGHTS.insert(0, 7.0),
        lambda: monkeypatch.setitem(SETTINGS, "shift", 9.0),
    ]
    results = set()
    for change in changes:
        change()
        results.add(found := total(np.arange(10.0), module, record, **CPU))
        assert found == total.py_func(np.arange(10.0), module, record)
    assert len(results) == len(changes)


def test_a_function_that_is_reloaded_in_place_is_followed(tmp_path):
    source = "def loop(x, by=1):\n    for i in range(3):\n        x[i] += by\n"
    loop, x = reduction(load(source, tmp_path).loop), np.ones(3)
    loop(x)
    loop.py_func.__code__ = load(source.replace("+=", "*="), tmp_path, "new").loop.__code__
    loop.py_func.__defaults__ = (5,)
    loop(x)
    assert x.tolist() == [10, 10, 10]


def test_a_helper_whose_file_was_edited_is_not_trusted(tmp_path):
    source = "import math\ndef helper(a):\n    return math.sin(a)\n"
    helper = load(source, tmp_path).helper
    (tmp_path / "loop.py").write_text(source.replace("sin", "tanh"))

    @reduction
    def apply(x):
        for i in range(len(x)):
            x[i] = helper(x[i])

    with pytest.raises(TranslationError, match="edited"):
        apply(np.ones(3))


CALLS = 0


def test_the_code_around_a_loop_is_pythons():
    class Counter(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value + 1)

    @reduction
    def busy(x, groups):
        global CALLS
        CALLS, seen, total = CALLS + 1, Counter(a=1), 0.0
        seen["a"] = seen["a"] or 5
        for i in reversed(range(2, len(x))):
            total += x[i]
        else:
            total += 1000
        for name, members in groups.items():
            for member in members:
                total += member
            seen[name] = total
        return total, i, list(seen.values())

    agree(busy, (np.arange(9.0), {"b": np.ones(3), "c": [1, 2]}), CPU)
    assert CALLS == 2


def test_a_nested_function_does_not_see_a_stale_temporary():
    @reduction
    def last(x):
        def report():
            return value

        value = 0.0
        for i in range(len(x)):
            value = x[i]
        return report()

    with pytest.raises(TranslationError, match="`value`"):
        last(np.ones(3))


def test_a_method_reads_its_objects_attributes():
    class Model:
        scale, weights = 2.0, np.arange(3.0)

        def score(self, row):
            return self.scale * row @ self.weights

        @reduction
        def total(self, x):
            result = 0.0
            for row in x:
                result += self.score(row)
            return result

    assert Model().total(np.ones((5, 3))) == 30


def test_a_list_is_not_given_an_arrays_operators():
    @reduction
    def doubled(x, weights):
        for i in range(len(x)):
            x[i] = np.sum(weights * 2)

    with pytest.raises(TranslationError, match="list or tuple"):
        doubled(np.zeros(2), [1, 2])


@reduction
def subtract(x, y, out):
    for i, (a, b) in enumerate(zip(x, y, strict=True)):
        out[i] = (a - b).max()


def test_shapes_are_checked_and_broadcast_for_each_call():
    x = np.arange(12.0).reshape(4, 3)
    for other in (x[::-1], x[:, :1], x[:, 0], x[::-1]):
        agree(subtract, (x, other, np.zeros(4)), CPU)
    for pair, message in (
        ((x, x[:, :2]), "shapes"),
        ((x, x[:3]), "zip"),
        ((x[:, :0],) * 2, "noth"),
    ):
        with pytest.raises(ValueError, match=message):
            subtract(*pair, np.zeros(4), **CPU)


@reduction
def relax(u, steps, in_place):
    new = u.copy()
    for step in range(steps):
        for i in range(1, len(u) - 1):
            new[i] = (u[i - 1] + u[i + 1]) / 2 + step
        if in_place:
            for i in range(1, len(u)):
                u[i] = u[i - 1]
        u[:] = new


def test_explain_says_which_loop_is_sequential_and_changes_nothing():
    u = np.arange(9.0) ** 2
    text = relax.explain(u, 3, False, **CPU)
    assert "runs in order" in text and "per-row output" in text
    np.testing.assert_array_equal(u, np.arange(9.0) ** 2)


def test_time_steps_are_compiled_once():
    relax(np.ones(9), 50, False, **CPU)
    assert len(relax._caches[1]._specialisations) == 1


def test_a_slice_that_shrinks_with_each_step_is_not_compiled_for_each():
    @reduction
    def eliminate(a):
        for k in range(len(a) - 1):
            for i in range(k + 1, len(a)):
                a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]

    agree(eliminate, [np.random.default_rng(0).random((30, 30)) + 30 * np.eye(30)], CPU)
    assert len(eliminate._caches[1]._kernels) <= 3


@everywhere
def test_a_step_that_indexes_an_array_is_still_checked(placement):
    @reduction
    def history(u, first, last):
        for t in range(first, last):
            for i in range(1, u.shape[1]):
                u[t + 1, i] = u[t, i - 1] + u[t, i]

    u = np.random.default_rng(0).random((6, 70))
    agree(history, (u, 0, 5), placement)
    assert len(history._caches[1]._specialisations) == 1
    with pytest.raises(IndexError):
        history(u, 0, 6, **placement)


def test_where_no_loop_is_parallel_both_reasons_are_given():
    with pytest.raises(TranslationError, match=r"dependence.*around it"):
        relax(np.ones(9), 2, True, **CPU)


def test_many_short_inner_loops_are_warned_of(monkeypatch):
    monkeypatch.setattr("phasefit.reductions.runner._MANY_RUNS", 20)
    with pytest.warns(RuntimeWarning, match="too short"):
        relax(np.ones(9), 21, False, **CPU)


def test_a_notebooks_function_is_sent_with_its_source(monkeypatch):
    cell = (
        "from phasefit import reduction\n"
        "def twice(a):\n    return 2 * a\n"
        "@reduction\ndef total(n):\n    s = 0\n"
        "    for i in range(n):\n        s += twice(i)\n    return s\n"
    )
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, cell.splitlines(True), "<cell 1>"))
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(compile(cell, "<cell 1>", "exec"), vars(notebook))
    assert pickle.loads(pickle.dumps(notebook.total)) is notebook.total
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(5, device='cpu'))"
    sent = cloudpickle.dumps(notebook.total)
    assert subprocess.check_output([sys.executable, "-c", worker], input=sent).strip() == b"20"


def test_a_wrapped_function_is_pickled_by_its_own_name(tmp_path, monkeypatch):
    module = load("def loop(x):\n    for i in range(3):\n        x[i] += 1\n", tmp_path)
    monkeypatch.setitem(sys.modules, "loop", module)
    agree(pickle.loads(pickle.dumps(reduction(module.loop))), (np.ones(3),), CPU)
