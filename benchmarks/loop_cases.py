"""Varied loops, each one function that both phasefit and numba compile.

numba loses updates to `counts[k]` in a `prange`, so such a loop has a second form for it, with a
copy of the result for each thread.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
from numba import prange

Arguments = Callable[[np.random.Generator, Callable[[int], int]], tuple]


@dataclass
class Case:
    function: Callable
    arguments: Arguments  # Given a generator, and a function that scales a number of rows.
    style: str
    for_numba: Callable


CASES: dict[str, Case] = {}
THREADS = numba.get_num_threads()


def case(arguments: Arguments, style: str = "elements", for_numba: Callable | None = None):
    def register(function: Callable) -> Callable:
        CASES[function.__name__] = Case(function, arguments, style, for_numba or function)
        return function

    return register


def uniform(*shapes, dtype=np.float64) -> Arguments:
    """The first array's rows are scaled, and so is every extent that equals their number."""

    def arguments(draw, rows):
        full = shapes[0][0]
        scaled = (tuple(rows(n) if n == full else n for n in shape) for shape in shapes)
        return tuple(draw.random(shape, dtype) for shape in scaled)

    return arguments


def sparse(count: int, mean: int) -> Arguments:
    def arguments(draw, rows):
        n = rows(count)
        starts = np.concatenate([[0], np.cumsum(draw.geometric(1 / mean, n))]).astype(np.int32)
        columns = draw.integers(n, size=starts[-1], dtype=np.int32)
        return starts, columns, draw.random(starts[-1]), draw.random(n), np.zeros(n)

    return arguments


@case(sparse(40_000, 100))
def sparse_row_sums(starts, columns, values, x, out):
    for i in prange(len(out)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k]
        out[i] = total


@case(sparse(200_000, 12))
def sparse_product(starts, columns, values, x, out):
    for i in prange(len(out)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        out[i] = total


@case(uniform((2000, 2000), (2000, 2000)))
def stencil_2d(u, out):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@case(uniform((200, 128, 128), (200, 128, 128), dtype=np.float32))
def stencil_3d(u, out):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            for k in range(1, u.shape[2] - 1):
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                out[i, j, k] = around + u[i, j, k - 1] + u[i, j, k + 1] - u[i, j, k]


@case(uniform((1000, 1200), (5, 5), (1000, 1200)))
def convolution(image, kernel, out):
    for i in prange(image.shape[0] - kernel.shape[0] + 1):
        for j in range(image.shape[1] - kernel.shape[1] + 1):
            total = 0.0
            for a in range(kernel.shape[0]):
                for b in range(kernel.shape[1]):
                    total += image[i + a, j + b] * kernel[a, b]
            out[i, j] = total


@case(uniform((1_000_000,), (32,), (1_000_000,)))
def fir_filter(signal, taps, out):
    for i in prange(len(signal) - len(taps) + 1):
        total = 0.0
        for j in range(len(taps)):
            total += signal[i + j] * taps[j]
        out[i] = total


@case(uniform((8_000_000,), (8_000_000,)))
def dot_product(x, y):
    total = 0.0
    for i in prange(len(x)):
        total += x[i] * y[i]
    return total


@case(uniform((5000, 2000), (2000,), (5000,)))
def matrix_vector(matrix, x, out):
    for i in prange(matrix.shape[0]):
        total = 0.0
        for j in range(matrix.shape[1]):
            total += matrix[i, j] * x[j]
        out[i] = total


@case(uniform((1500, 128), (128, 128), (1500, 128)))
def matrix_product(a, b, out):
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def histogram_in_parts(values, bins, parts=THREADS):
    counts = np.zeros((parts, bins), np.int64)
    for part in prange(parts):
        for i in range(len(values) * part // parts, len(values) * (part + 1) // parts):
            counts[part, int(values[i] * bins)] += 1
    return counts.sum(axis=0)


@case(lambda draw, rows: (draw.random(rows(6_000_000)), 256), for_numba=histogram_in_parts)
def histogram(values, bins):
    counts = np.zeros(bins, np.int64)
    for i in prange(len(values)):
        counts[int(values[i] * bins)] += 1
    return counts


def group_sums_in_parts(keys, values, groups, parts=THREADS):
    sums = np.zeros((parts, groups))
    for part in prange(parts):
        for i in range(len(keys) * part // parts, len(keys) * (part + 1) // parts):
            sums[part, keys[i]] += values[i]
    return sums.sum(axis=0)


def keyed(draw, rows):
    return draw.integers(300_000, size=rows(4_000_000)), draw.random(rows(4_000_000)), 300_000


@case(keyed, for_numba=group_sums_in_parts)
def group_sums(keys, values, groups):
    sums = np.zeros(groups)
    for i in prange(len(keys)):
        sums[keys[i]] += values[i]
    return sums


@case(uniform((2500, 3), (2500,), (2500, 3)))
def n_body(positions, masses, pull):
    for i in prange(len(masses)):
        ax = ay = az = 0.0
        for j in range(len(masses)):
            dx = positions[j, 0] - positions[i, 0]
            dy = positions[j, 1] - positions[i, 1]
            dz = positions[j, 2] - positions[i, 2]
            square = dx * dx + dy * dy + dz * dz + 0.01
            strength = masses[j] / (square * math.sqrt(square))
            ax += strength * dx
            ay += strength * dy
            az += strength * dz
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az


@case(uniform((6000,), (6000,)))
def close_pairs(x, y):
    count = 0
    for i in prange(len(x)):
        for j in range(i + 1, len(x)):
            if (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 < 0.01:
                count += 1
    return count


@case(lambda draw, rows: (np.zeros((rows(400), 400), np.int64), 100))
def mandelbrot(counts, limit):
    for i in prange(counts.shape[0]):
        for j in range(counts.shape[1]):
            c = complex(-2 + 3 * j / counts.shape[1], -1.2 + 2.4 * (i + 0.5) / counts.shape[0])
            z, steps = 0j, 0
            while steps < limit and z.real * z.real + z.imag * z.imag <= 4:
                z = z * z + c
                steps += 1
            counts[i, j] = steps


@case(lambda draw, rows: (np.zeros(rows(100_000), np.int64),))
def collatz(lengths):
    for i in prange(len(lengths)):
        value, steps = i + 1, 0
        while value != 1:
            value = 3 * value + 1 if value % 2 else value // 2
            steps += 1
        lengths[i] = steps


@case(lambda draw, rows: (rows(200_000),))
def count_primes(limit):
    count = 0
    for i in prange(limit):
        n, prime = i + 2, 1
        for divisor in range(2, int(math.sqrt(n)) + 1):
            if n % divisor == 0:
                prime = 0
                break
        count += prime
    return count


def searches(draw, rows):
    n = rows(300_000)
    return np.sort(draw.random(50_000)), draw.random(n), np.zeros(n, np.int64)


@case(searches)
def binary_search(table, queries, out):
    for i in prange(len(queries)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < queries[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low


@case(uniform((400_000,), (400_000,), (400_000,)))
def black_scholes(spots, years, prices):
    for i in prange(len(spots)):
        spread = 0.3 * math.sqrt(years[i] + 0.1)
        upper = (math.log(spots[i] + 0.5) + 0.065 * (years[i] + 0.1)) / spread
        held = (spots[i] + 0.5) * (1 + math.erf(upper / math.sqrt(2)))
        owed = math.exp(-0.02 * years[i]) * (1 + math.erf((upper - spread) / math.sqrt(2)))
        prices[i] = 0.5 * (held - owed)


@case(lambda draw, rows: (rows(2_000_000),))
def integrate_wave(n):
    total = 0.0
    for i in prange(n):
        total += math.sin(i * 0.001) * math.exp(-(i / n))
    return total


@case(uniform((40_000, 40), (40_000, 40)))
def row_softmax(scores, out):
    for i in prange(scores.shape[0]):
        largest = scores[i, 0]
        for j in range(scores.shape[1]):
            largest = max(largest, scores[i, j])
        total = 0.0
        for j in range(scores.shape[1]):
            out[i, j] = np.exp(scores[i, j] - largest)
            total += out[i, j]
        for j in range(scores.shape[1]):
            out[i, j] /= total


@case(uniform((200_000, 8), (16, 8), (200_000,)))
def nearest_center(x, centers, out):
    for i in prange(len(x)):
        best = 1e300
        for k in range(len(centers)):
            square = 0.0
            for j in range(x.shape[1]):
                square += (x[i, j] - centers[k, j]) ** 2
            best = min(best, square)
        out[i] = best


@case(uniform((200_000,), (200_000,)))
def heat_steps(u, change):
    for _ in range(40):
        for i in prange(1, len(u) - 1):
            change[i] = 0.25 * (u[i - 1] - 2 * u[i] + u[i + 1])
        for i in prange(1, len(u) - 1):
            u[i] += change[i]


@case(uniform((100_000, 16), (100_000,), (16,)), style="arrays")
def logistic_gradient(x, y, weights):
    gradient = np.zeros(len(weights))
    for i in prange(len(x)):
        gradient += (1 / (1 + np.exp(-(x[i] @ weights))) - y[i]) * x[i]
    return gradient


@case(uniform((60_000, 8), (8,)), style="arrays")
def covariance(x, mean):
    total = np.zeros((len(mean), len(mean)))
    for i in prange(len(x)):
        d = x[i] - mean
        total += np.outer(d, d)
    return total


@case(uniform((1_000_000,), (1_000_000,)), style="arrays")
def moving_average(y, out):
    for i in prange(len(y) - 7):
        out[i] = y[i : i + 8].mean()


@case(uniform((3000, 3), (200, 3)), style="arrays")
def structure_factor(positions, waves):
    out = np.zeros(len(waves), np.complex128)
    for k in prange(len(waves)):
        total = 0j
        for i in range(len(positions)):
            total += np.exp(1j * (positions[i] * waves[k]).sum())
        out[k] = total
    return out


@case(uniform((4_000_000,), (4_000_000,)))
def scaled_sum(x, y):
    for i in prange(len(x)):
        y[i] += 2 * x[i]


@case(
    lambda draw, rows: (
        draw.random(100_000),
        draw.integers(100_000, size=rows(4_000_000)),
        np.zeros(rows(4_000_000)),
    )
)
def table_lookup(table, keys, out):
    for i in prange(len(keys)):
        out[i] = table[keys[i]]


@case(uniform((1_000_000, 3), (1_000_000, 3)))
def unit_vectors(x, out):
    for i in prange(len(x)):
        length = math.sqrt(x[i, 0] ** 2 + x[i, 1] ** 2 + x[i, 2] ** 2)
        for k in range(3):
            out[i, k] = x[i, k] / length


@case(uniform((1000, 2000), (1000, 2000)))
def stencil_with_edges(u, out):
    for i in prange(u.shape[0]):
        for j in range(u.shape[1]):
            total = u[i, j]
            if j > 0:
                total += u[i, j - 1]
            if j < u.shape[1] - 1:
                total += u[i, j + 1]
            if i > 0:
                total += u[i - 1, j]
            out[i, j] = total


@case(uniform((4000, 500), (4000, 500)))
def running_sums(x, out):
    for i in prange(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            total += x[i, j]
            out[i, j] = total


@case(
    lambda draw, rows: (
        draw.random((rows(800), 1000)),
        math.cos(0.3),
        math.sin(0.3),
        np.zeros((rows(800), 1000)),
    )
)
def rotate_image(image, cos, sin, out):
    height, width = image.shape
    for i in prange(height):
        for j in range(width):
            y, x = cos * i - sin * j + 100, sin * i + cos * j - 100
            if 0 <= y < height - 1 and 0 <= x < width - 1:
                a, b = int(y), int(x)
                u, v = y - a, x - b
                upper = (1 - v) * image[a, b] + v * image[a, b + 1]
                lower = (1 - v) * image[a + 1, b] + v * image[a + 1, b + 1]
                out[i, j] = (1 - u) * upper + u * lower


@case(uniform((200_000,), (200_000,)))
def kepler(anomalies, out):
    for i in prange(len(anomalies)):
        mean = angle = 6 * anomalies[i]
        for _ in range(30):
            step = (angle - 0.6 * np.sin(angle) - mean) / (1 - 0.6 * np.cos(angle))
            angle -= step
            if abs(step) < 1e-12:
                break
        out[i] = 2 * np.arctan2(2 * np.sin(angle / 2), np.cos(angle / 2))


@case(uniform((100_000, 10), (100_000,), (100_000,)), style="arrays")
def present_value(cash, rates, out):
    for i in prange(len(cash)):
        out[i] = np.sum(cash[i] / (1 + rates[i]) ** np.arange(1, cash.shape[1] + 1))


@case(uniform((1000, 501), (1000,)), style="arrays")
def row_medians(x, out):
    for i in prange(len(x)):
        out[i] = np.median(x[i])


@case(sparse(50_000, 20), style="arrays")
def normalise_sparse_rows(starts, columns, values, x, out):
    for i in prange(len(out)):
        row = values[starts[i] : starts[i + 1]]
        row /= np.sqrt((row**2).sum())
