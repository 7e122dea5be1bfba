"""Each intrinsic that cuda.h supplies gives what CUDA documents, emulated and on a card alike."""

import math

import numpy as np
import pytest
from scipy import special

pytestmark = pytest.mark.cuda(seeds=1)

THREADS = 64
T = np.arange(THREADS)
LANE, WARP_START = T % 32, T - T % 32
X = np.random.default_rng(0).integers(0, 12, THREADS)
REAL = (T + 0.5) / THREADS


def ballot(votes):
    """For each thread, the lanes of its warp for which votes(thread, other) holds."""
    return [sum(1 << j for j in range(32) if votes(t, WARP_START[t] + j)) for t in T]


def after_all(change, start):
    """An atomic's result once every thread has applied it to one shared word."""
    return f"[&] {{ if (t == 0) word = {start}; __syncthreads(); {change}; " + (
        "__syncthreads(); const int result = word; __syncthreads(); return result; }()"
    )


INTEGERS = {
    "__shfl_sync(ALL, x, 37)": X[WARP_START + 5],
    "__shfl_sync(ALL, x, t + 1, 8)": X[T - T % 8 + (T + 1) % 8],
    "__shfl_up_sync(ALL, x, 3)": X[np.where(LANE < 3, T, T - 3)],
    "__shfl_up_sync(ALL, x, 3, 8)": X[np.where(T % 8 < 3, T, T - 3)],
    "__shfl_down_sync(ALL, x, 3)": X[np.where(LANE > 28, T, T + 3)],
    "__shfl_down_sync(ALL, x, 3, 16)": X[np.where(T % 16 > 12, T, T + 3)],
    "__shfl_xor_sync(ALL, x, 5)": X[T ^ 5],
    "__shfl_xor_sync(ALL, x, 8, 8)": X[np.minimum(T, T ^ 8)],
    "__shfl_xor_sync(ALL, int64_t(x) << 40, 1)": X[T ^ 1] << 40,
    "__ballot_sync(ALL, x > 5)": ballot(lambda t, other: X[other] > 5),
    "__ballot_sync(0xffu << (t & 24), x)": ballot(lambda t, o: X[o] and o // 8 == t // 8),
    "__match_any_sync(ALL, x)": ballot(lambda t, other: X[other] == X[t]),
    "!!__any_sync(ALL, t == 40)": T >= 32,
    "!!__all_sync(ALL, t != 40)": T < 32,
    "__syncthreads_count(x > 5)": (X > 5).sum(),
    "!!__syncthreads_or(t == 40)": 1,
    "!!__syncthreads_and(t != 40)": 0,
    "pf::warp_sum(x)": X.reshape(2, 32).sum(axis=1).repeat(32),
    "pf::warp_inclusive_sum(x)": X.reshape(2, 32).cumsum(axis=1).ravel(),
    "__popc(x)": np.bitwise_count(X),
    "__popcll(uint64_t(x) << 40)": np.bitwise_count(X),
    "__ffs(x)": [int(x & -x).bit_length() for x in X],
    "__ffsll(1ll << t % 63)": T % 63 + 1,
    "__clz(x)": [32 - int(x).bit_length() for x in X],
    "__clzll(x)": [64 - int(x).bit_length() for x in X],
    "__umulhi(0xF0000000u, x)": 0xF0000000 * X >> 32,
    "__float_as_int(x)": X.astype(np.float32).view(np.int32),
    "__double_as_longlong(x)": X.astype(np.float64).view(np.int64),
    "__ldg(xs + t) + __ldcg(xs + t) + __ldcs(xs + t)": 3 * X,
    "min(x, 4) + 100 * max(x, 4) + abs(-x)": np.minimum(X, 4) + 100 * np.maximum(X, 4) + X,
    after_all("atomicAdd(&word, x)", 1): X.sum() + 1,
    after_all("atomicSub(&word, x)", 1): 1 - X.sum(),
    after_all("atomicMin(&word, x - 3)", 99): X.min() - 3,
    after_all("atomicMax(&word, x)", -1): X.max(),
    after_all("atomicOr(&word, 1 << x)", 0): np.bitwise_or.reduce(1 << X),
    after_all("atomicAnd(&word, ~(1 << x))", -1): ~np.bitwise_or.reduce(1 << X),
    after_all("atomicXor(&word, x)", 0): np.bitwise_xor.reduce(X),
    after_all("atomicExch(&word, 7)", 0): 7,
    after_all("atomicCAS(&word, 0, 7); atomicCAS(&word, 0, 8)", 0): 7,
    after_all("atomicInc((unsigned*)&word, 9u)", 0): THREADS % 10,
}
UNARY = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
REALS = {
    **{f"{name}(r)": getattr(np, name)(REAL) for name in UNARY.split()},
    **{
        f"{name}(8 * r - 4)": getattr(np, name)(8 * REAL - 4) for name in ("floor", "ceil", "trunc")
    },
    "asinh(r) + acosh(1 + r) + atanh(r)": np.asinh(REAL) + np.acosh(1 + REAL) + np.atanh(REAL),
    "erf(r) + 2 * erfc(r)": special.erf(REAL) + 2 * special.erfc(REAL),
    "lgamma(r) + tgamma(r)": special.gammaln(REAL) + special.gamma(REAL),
    "rint(t + 0.5) + 100 * round(t + 0.5)": np.rint(T + 0.5) + 100 * (T + 1),
    "pow(r, 1.5) + fmod(r, 0.3) + atan2(r, 2.0)": REAL**1.5 + REAL % 0.3 + np.atan2(REAL, 2),
    "hypot(r, 2.0) + fma(r, r, 1.0) + rsqrt(r)": np.hypot(REAL, 2) + REAL**2 + 1 + REAL**-0.5,
    "copysign(fabs(-r), -1.0) + ldexp(r, 3)": 7 * REAL,
    "fmin(r, sqrt(-r)) + fmax(sqrt(-r), r) + min(r, sqrt(-r))": 3 * REAL,
    "isnan(sqrt(-r)) + 2 * isinf(r / (r - r)) + 4 * isfinite(r)": 7,
    "__fdividef(1, r) + expf(r)": 1 / REAL + math.e**REAL,
    "__shfl_xor_sync(ALL, r, 1)": REAL[T ^ 1],
}
LINES = "\n".join(
    f"  {array}[{row * THREADS} + t] = {expression};"
    for array, table in (("integers", INTEGERS), ("reals", REALS))
    for row, expression in enumerate(table)
)
SOURCE = f"""
extern "C" __global__ void probe(const int* xs, const double* rs, int64_t* integers,
                                 double* reals) {{
  constexpr unsigned ALL = pf::ALL_LANES;
  __shared__ int word;
  const int t = threadIdx.x, x = xs[t];
  const double r = rs[t];
{LINES}
}}"""


def probe(gpu):
    integers = gpu.empty((len(INTEGERS), THREADS), np.int64)
    reals = gpu.empty((len(REALS), THREADS), np.float64)
    inputs = gpu.upload(X.astype(np.int32)), gpu.upload(REAL)
    gpu.launch(gpu.compile(SOURCE)["probe"], 1, THREADS, *inputs, integers, reals)
    found = [*gpu.download(integers), *gpu.download(reals)]
    return dict(zip(INTEGERS | REALS, found, strict=True))


@pytest.mark.parametrize("expression", INTEGERS | REALS)
def test_an_intrinsic(gpu, emulator, expression):
    for device in {gpu, emulator}:
        found, name = probe(device)[expression], device.properties.name
        if expression in INTEGERS:
            np.testing.assert_array_equal(found, INTEGERS[expression], name)
        else:
            np.testing.assert_allclose(found, REALS[expression], rtol=1e-6, err_msg=name)
