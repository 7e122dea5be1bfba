"""Each library function that is written as a routine gives NumPy's or SciPy's answer."""

import numpy as np
import pytest

from phasefit import TranslationError, reduction
from tests.reductions.compare import CUDA, INNER, VECTOR, agree, everywhere, load

HEAD = "import math\nimport numpy as np\nfrom scipy import special\n"
# `v` has 6 floats, `gaps` the same with NaNs, `long` 37 with ties, `k` 6 integers, `m` is 3 x 3.
GROUPS = {
    "sorting": [
        *("np.sort(gaps)", "np.sort(long)", "np.argsort(long, kind='stable')", "v.argsort()"),
        *("np.median(long)", "np.median(k)", "np.median(gaps)"),
    ],
    "order statistics": [
        *("np.percentile(v, 30)", "np.quantile(k, [0, 0.4, 1])", "np.digitize(v, [-1, 0, 0.5])"),
        *("np.interp(gaps, [-1, 0, 2], [3, 1, 5])", "np.searchsorted([0, 2, 2, 3], k[0], 'right')"),
    ],
    "linear algebra": [
        *("np.linalg.solve(m, v[:3])", "np.linalg.inv(m)", "np.linalg.det(m)"),
        "np.linalg.det([[k[0], k[1]], [0, 0]])",
    ],
    "vectors": [
        *("np.cumprod(v)", "np.maximum.accumulate(gaps)", "np.add.reduce(m)", "np.nanmax(gaps)"),
        *(
            "np.subtract.outer(v, k)",
            "np.nanmin(k)",
            "np.nanstd(gaps, ddof=1)",
            "np.trapezoid(v, k)",
        ),
        *("np.bincount(k, minlength=5)", "np.bincount(k, v, 4)", "np.array_equal(k[:2], k[2:4])"),
        *("np.array_equal(k, k[1:])", "np.hstack((v[0], k))", "np.column_stack((v, k))"),
        *("np.arange(9, 1, -3)", "np.arange(0.1, 1, 0.25)", "np.linspace(v[0], v[1], 4)"),
    ],
    "numbers": [
        *("np.nan_to_num(gaps, nan=2)", "np.fmax(gaps, 0)", "np.fmin(0, gaps)", "np.sinc(k / 2)"),
        *("np.round(v, 2)", "round(v[0] * 100, -1)", "np.polyval([1, 2, 3], v)", "ord('a')"),
        *("math.gcd(k[0] * 6, -4)", "np.finfo(float).eps * 1e16", "special.expit(v)"),
        *("special.ndtr(v)", "special.xlogy(k, k)", "special.gammaln(v)", "special.softmax(v)"),
        *("special.logsumexp(v)", "special.logsumexp(m, axis=1)"),
    ],
}


def loop_over(expressions, folder):
    """A loop that stores each expression in a part of `out`, and arguments for it."""
    draw, rows = np.random.default_rng(0), 70
    v, k = draw.normal(size=(rows, 6)), draw.integers(4, size=(rows, 6))
    gaps = np.where((k == 0) & (np.arange(6) > 1), np.nan, v)
    long, m = draw.integers(20, size=(rows, 37)) / 2, draw.normal(size=(rows, 3, 3))
    lines = [
        f"        value = np.array([{text}]).flatten()\n        out[i, {n}, : len(value)] = value\n"
        for n, text in enumerate(expressions)
    ]
    source = (
        f"{HEAD}def loop(a, b, c, d, e, out):\n    for i in range(len(a)):\n"
        f"        v, k, gaps, long, m = a[i], b[i], c[i], d[i], e[i]\n{''.join(lines)}"
    )
    out = np.zeros((rows, len(expressions), 37))
    return reduction(load(source, folder).loop), (v, k, gaps, long, m, out)


@pytest.mark.parametrize("group", GROUPS)
def test_on_the_cpu(group, tmp_path):
    agree(*loop_over(GROUPS[group], tmp_path), VECTOR if group == "sorting" else INNER, rtol=1e-10)


@pytest.mark.cuda(seeds=1)
@pytest.mark.parametrize("group", ["sorting", "linear algebra"])
def test_on_the_gpu(group, tmp_path, gpu):
    agree(*loop_over(GROUPS[group][1:3], tmp_path), CUDA, rtol=1e-10)


@pytest.mark.parametrize(
    ("expression", "error", "words"),
    [
        (
            "np.linalg.inv(m * 0)",
            np.linalg.LinAlgError,
            r"`np.linalg.inv\(m \* 0\)` has a singular",
        ),
        ("np.bincount(k, minlength=2)", ValueError, "minlength that exceeds"),
        ("np.sort(long[: k[0] * i].astype(complex))", TranslationError, r"`np.sort\(.*real"),
        ("round(float(v[0]), 2)", TranslationError, "with np.round"),
    ],
)
def test_an_error_in_a_routine_quotes_the_users_call(expression, error, words, tmp_path):
    loop, arguments = loop_over([expression], tmp_path)
    with pytest.raises(error, match=words):
        loop(*arguments, **INNER)


@everywhere
def test_the_items_of_bytes_are_python_ints(placement):
    @reduction
    def letters(text, pairs):
        vowels = 0
        for i, (one, other) in enumerate(zip(text[:-1], text[1:], strict=True)):  # noqa: RUF007
            pairs[(one * 256 + other) % 101] += 1
            vowels += one in b"aeiou" and sum(text[i : i + 3]) > 300
        return vowels

    agree(letters, (b"the quick brown fox \xff\xfe jumps" * 5, np.zeros(101, int)), placement)


def test_a_string_is_refused_in_the_users_words():
    @reduction
    def spaces(text):
        count = 0
        for letter in text:
            count += letter == " "
        return count

    with pytest.raises(TranslationError, match=r"`text\[\.\.\.\]`.*encode"):
        spaces("a b", device="cpu")
