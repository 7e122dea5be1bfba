"""Reductions that have nothing to do with clustering, against their plain functions."""

import math

import numpy as np
import pytest

from phasefit import reduction
from tests.reductions.compare import agree, everywhere

ROWS = 301
GRAVITY = 6.674e-3
PALETTE = np.array([3, 1, 4, 1, 5, 9, 2, 6])
CASES = []


def case(arguments):
    def register(function):
        CASES.append(pytest.param(reduction(function), arguments, id=function.__name__))

    return register


@case(lambda draw: (draw.random(ROWS), 0.0, 0.1, np.zeros(10, int)))
def histogram(values, low, width, counts):
    for i in range(values.shape[0]):
        counts[int((values[i] - low) / width)] += 1


@case(lambda draw: (draw.integers(4, size=ROWS), draw.integers(4, size=ROWS, dtype=np.uint8)))
def confusion_matrix(truth, guesses):
    """The function makes its own result, and does more with it after the loop."""
    matrix = np.zeros((truth.max() + 1,) * 2, np.int32)
    for actual, guessed in zip(truth, guesses):  # noqa: B905
        matrix[actual, guessed] = matrix[actual, guessed] + 1
    return matrix, matrix.trace() / len(truth)


@case(lambda draw: (draw.integers(-5, 5, ROWS), draw.normal(size=ROWS).astype(np.float32)))
def group_extremes(keys, values):
    lows, highs = np.full(5, np.inf, values.dtype), np.full(5, -np.inf)
    for i, value in enumerate(values):
        if value < lows[keys[i]]:
            lows[keys[i]] = value
        highs[keys[i]] = value if value > highs[keys[i]] else highs[keys[i]]
    return lows, highs


def sigmoid(z):
    if z >= 0:
        return 1 / (1 + math.exp(-z))
    return math.exp(z) / (1 + math.exp(z))


@case(lambda draw: (draw.normal(size=(ROWS, 9)), draw.random(ROWS) < 0.4, draw.normal(size=9)))
def logistic_gradient(x, y, weights):
    n, d = x.shape
    gradient, loss = np.zeros(d), 0.0
    for i in range(n):
        row, z = x[i], 0.0
        for j in range(d):
            z += row[j] * weights[j]
        p = sigmoid(z)
        loss -= math.log(p if y[i] else 1 - p)
        for j in range(d):
            gradient[j] += (p - y[i]) * row[j]
    return gradient / n, loss


@case(lambda draw: (ROWS, np.zeros(ROWS, np.int16)))
def collatz(limit, lengths):
    longest = 0
    for start in range(1, limit):
        value, steps = start, 0
        while value != 1:
            value = 3 * value + 1 if value % 2 else value // 2
            steps += 1
        lengths[start] = steps
        longest = max(longest, steps)
    return longest


@case(lambda draw: (draw.normal(size=(70, 3)), draw.random(70), np.zeros((70, 3))))
def gravity(positions, masses, forces):
    """Each pair pushes both ways, so `forces` is a reduction object and no per-row output."""
    energy = 0.0
    for i in range(len(masses)):
        for j in range(i):
            square = 0.01
            for axis in range(3):
                square += (positions[j, axis] - positions[i, axis]) ** 2
            potential = GRAVITY * masses[i] * masses[j] / math.sqrt(square)
            energy -= potential
            for axis in range(3):
                pull = potential / square * (positions[j, axis] - positions[i, axis])
                forces[i, axis] += pull
                forces[j, axis] -= pull
    return energy


@case(lambda draw: (np.sort(draw.integers(900, size=ROWS)), draw.integers(40, size=900), [0.5, 2]))
def sparse_transposed_product(offsets, columns, scales):
    result = np.zeros(40)
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            result[columns[entry]] += scales[row % 2] * entry
    return result


@case(lambda draw: (draw.integers(2**32, size=ROWS, dtype=np.uint64), np.zeros(4, np.uint64)))
def bloom_filter(keys, words):
    parity = np.uint64(0)
    for key in keys:
        mixed = (key ^ (key >> 15)) * 0x2C1B3C6D & 0xFFFFFFFF
        if mixed % 9 == 0:
            words[mixed >> 30] |= np.uint64(1) << (mixed & 63)
        parity ^= mixed
    return parity


@case(lambda draw: (draw.normal(size=ROWS), 6))
def autocorrelation(series, lags):
    """One loop uses what the one before has found."""
    total = 0.0
    for i in range(series.size):
        total += series[i]
    mean, sums = total / series.size, np.zeros(lags)
    for i in range(lags, series.size):
        for lag in range(lags):
            sums[lag] += (series[i] - mean) * (series[i - lag] - mean)
    return sums / sums[0]


@case(lambda draw: (draw.normal(size=(ROWS, 5)), np.zeros(5)))
def mean_softmax(scores, mean):
    """`shares` is made once, and each row still gets its own."""
    shares = np.empty(scores.shape[1])
    mean[:] = 0
    for i in range(len(scores)):
        total = 0.0
        for k in range(len(shares)):
            shares[k] = np.exp(scores[i, k])
            total += shares[k]
        for k in range(len(shares)):
            mean[k] += shares[k] / total
    mean /= len(scores)


@case(lambda draw: (draw.integers(20, size=(ROWS, 5)), np.zeros(ROWS, int)))
def median_by_insertion_sort(values, medians):
    for i in range(len(values)):
        ranked = np.empty(5, np.int64)
        for j in range(5):
            at = j
            while at > 0 and ranked[at - 1] > values[i, j]:
                ranked[at] = ranked[at - 1]
                at -= 1
            ranked[at] = values[i, j]
        medians[i] = ranked[2]


@case(lambda draw: (np.where(draw.random(ROWS) < 0.1, np.nan, draw.normal(0, 0.01, ROWS)),))
def audit_returns(returns):
    growth, missing, all_small, any_loss, worst = 1.0, 0, True, False, math.inf
    for i in range(len(returns)):
        worst = min(worst, returns[i])
        if math.isnan(returns[i]):
            missing += 1
            continue
        growth *= 1 + returns[i]
        all_small = all_small and abs(returns[i]) < 1
        if returns[i] < -0.02:
            any_loss = True
    return growth, missing, all_small, any_loss, worst


@case(lambda draw: (draw.integers(256, size=(ROWS, 4, 3), dtype=np.uint8), np.zeros(4 * ROWS)))
def recolour(image, flat):
    used = np.zeros(10, bool)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            red, green, blue = image[y, x]
            shade = PALETTE[(int(red) + int(green) + int(blue)) // 96]
            flat[y * image.shape[1] + x] = shade
            used[shade] = True
    return used


@case(lambda draw: (draw.uniform(-80, 80, (ROWS, 2)), math.sin))
def route_length(stops, sine):
    length = 0.0
    for i in range(1, len(stops)):
        a, b = math.radians(stops[i - 1, 0]), math.radians(stops[i, 0])
        across = sine(math.radians(stops[i, 1] - stops[i - 1, 1]) / 2) ** 2
        length += 2 * math.asin(
            math.sqrt(sine((b - a) / 2) ** 2 + math.cos(a) * math.cos(b) * across)
        )
    return length


@everywhere
@pytest.mark.parametrize(("function", "arguments"), CASES)
def test_it_equals_the_plain_function(function, arguments, placement):
    agree(function, arguments(np.random.default_rng(0)), placement, rtol=1e-11)
