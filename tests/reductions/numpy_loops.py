"""Loops as a NumPy user writes them, each with a function that draws its arguments."""

import cmath
import math

import numba
import numpy as np

N = 150
CASES = {}


def case(arguments):
    def register(function):
        CASES[function.__name__] = function, arguments
        return function

    return register


def normal(*shapes):
    return lambda draw: [draw.normal(size=shape) for shape in shapes]


def sparse(draw):
    starts = np.sort(draw.integers(900, size=N + 1)).astype(np.int32)
    return starts, draw.integers(40, size=900), draw.normal(size=900), draw.normal(size=40)


def waves(draw, *shape):
    return draw.normal(size=shape) + 1j * draw.normal(size=shape)


@case(normal((N, 5)))
def covariance(x):
    mean, total = x.mean(axis=0), np.zeros((x.shape[1],) * 2)
    for i in range(len(x)):
        d = x[i] - mean
        total += np.outer(d, d)
    return total / len(x)


@case(normal((N, 3), (6, 3)))
def lloyd_step(x, centers):
    sums, counts, inertia = np.zeros_like(centers), np.zeros(len(centers), int), 0.0
    for i in range(len(x)):
        distances = ((centers - x[i]) ** 2).sum(axis=1)
        k = np.argmin(distances)
        sums[k] += x[i]
        counts[k] += 1
        inertia += distances[k]
    return sums, counts, inertia


@case(normal((N, 3), (4, 3)))
def lloyd(x, centers):
    labels = np.empty(len(x), int)
    for _ in range(5):
        sums, counts = np.zeros_like(centers), np.zeros(len(centers))
        for i, row in enumerate(x):
            labels[i] = k = np.linalg.norm(centers - row, axis=1).argmin()
            sums[k] = sums[k] + row
            counts[k] += 1
        moved, centers = centers, sums / counts[:, None]
        if np.allclose(moved, centers):
            break
    return centers, labels


@case(lambda draw: (draw.normal(size=(N, 6)), draw.integers(4, size=N), draw.normal(size=(4, 6))))
def softmax_regression(x, y, weights):
    gradient, loss = np.zeros_like(weights), 0.0
    for row, label in zip(x, y, strict=True):
        z = weights @ row
        z -= z.max()
        p = np.exp(z) / np.exp(z).sum()
        loss -= np.log(p[label])
        p[label] -= 1
        gradient += p[:, None] * row
    return loss, gradient


def layer(weights, bias, inputs):
    return np.maximum(np.dot(weights, inputs) + bias, 0)


@case(normal((N, 5), (7, 5), 7, (3, 7), 3))
def network(x, first, bias, second, other_bias):
    out = np.empty((len(x), 3))
    for i in numba.prange(len(x)):
        out[i] = np.tanh(layer(second, other_bias, layer(first, bias, x[i])))
    return out


@case(normal(N, 12))
def filters(y, taps):
    smooth, filtered, peaks = np.zeros(len(y)), np.zeros(len(y)), np.zeros(len(y))
    for i in range(len(y) - len(taps) + 1):
        filtered[i] = y[i : i + len(taps)] @ taps[::-1]
    for i in range(len(y)):  # Windows are cut short at both ends.
        smooth[i] = y[i : i + 8].mean()
        peaks[i] = y[max(0, i - 3) : i + 1].max()
    return smooth, filtered, peaks


@case(lambda draw: (draw.normal(size=N), 5))
def rolling(y, width):
    out = np.zeros((len(y), 3))
    for i in range(width, len(y)):
        window = y[i - width : i]
        out[i] = np.median(window), window.std(ddof=1), np.abs(np.diff(window)).sum()
    return out


@case(normal(N + 2, 4))
def blocks(y, shape):
    scaled, overlapped = np.zeros(len(y) + 1), np.zeros(len(y) + 4)
    for i in range(len(y) // 4):
        scaled[4 * i : 4 * i + 4] = y[4 * i : 4 * i + 4] * shape
        overlapped[i : i + 4] += y[i] * shape
    return scaled, overlapped


@case(sparse)
def sparse_products(starts, columns, values, vector):
    sums, products = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    transposed = np.zeros(len(vector))
    for i in range(len(sums)):
        a, b = starts[i : i + 2]
        sums[i] = values[a:b].sum()
        products[i] = np.dot(values[a:b], vector[columns[a:b]])
        np.add.at(transposed, columns[a:b], values[a:b] * i)
    return sums, products, transposed


@case(normal((70, 9), (3, 3)))
def convolve(image, kernel):
    rows, columns = image.shape
    out = np.zeros((rows - 2, columns - 2))
    for i in range(rows - 2):
        for j in range(columns - 2):
            out[i, j] = np.sum(image[i : i + 3, j : j + 3] * kernel)
    return out


@case(lambda draw: (draw.normal(size=(70, 3)), draw.random(70)))
def gravity(positions, masses):
    pull, nearest = np.empty_like(positions), np.empty(len(masses), int)
    for i in range(len(masses)):
        d = positions - positions[i]
        r2 = (d * d).sum(axis=1) + 0.01
        pull[i] = (masses[:, None] * d / r2[:, None] ** 1.5).sum(axis=0)
        r2[i] = np.inf
        nearest[i] = r2.argmin()
    return pull, nearest


@case(normal((N, 5)))
def normalise_in_place(x):
    for row in x:
        row -= row.mean()
        row /= np.linalg.norm(row)
        row[:] = row[::-1]
        row[1:] = row[:-1]


@case(normal((N, 4)))
def bounding_box(x):
    low, high, total = np.full(4, np.inf), np.full(4, -np.inf), 0
    start = low
    for i in range(len(x)):
        low = np.minimum(low, x[i])
        np.maximum(high, x[i], out=high)
        total += x[i]
    return low, high, total, start


@case(lambda draw: (np.where(draw.random((N, 4)) < 0.05, np.nan, draw.normal(size=(N, 4))),))
def screen(x):
    inside, out = 0, np.zeros((len(x), 5))
    for i in range(len(x)):
        out[i, :4] = x[i].argmax(), np.argmin(x[i]), x[i].min(), np.nansum(x[i])
        if np.any(np.isnan(x[i])):
            continue
        inside += ((x[i] > -1) & (x[i] < 1)).all()
        out[i, 4] = x[i][x[i] > 0].sum() + np.where(x[i] < 0, -x[i], 0).prod()
    return inside, out


@case(normal((N, 4), (1, 4), (4, 4)))
def mahalanobis(x, mean, precision):
    out, clipped = np.empty(len(x)), np.empty_like(x)
    for i in range(len(x)):
        d = (x[i] - mean)[0]
        out[i] = d @ precision @ d + np.trace(np.outer(d, d) @ precision.T)
        d[d < 0] = 0
        clipped[i] = d
    return out, clipped


@case(normal((N, 3, 3)))
def power_iteration(matrices):
    values = np.empty(len(matrices))
    for i, matrix in enumerate(matrices):
        v = np.ones(3)
        for _ in range(4):
            previous = v
            v = matrix.T @ (matrix @ v)
            v = v / np.linalg.norm(v)
        values[i] = v @ previous + matrix.max(axis=0).sum() + matrix.argmin()
    return values


def unit(v):
    size = np.sqrt(v @ v)
    if size < 1:
        return v, size
    return v / size, size


@case(lambda draw: (draw.normal(size=(20, 3)), draw.integers(20, size=(N, 3))))
def mesh(vertices, faces):
    area, normals = 0.0, np.zeros_like(vertices)
    for face in faces:
        a, b, c = vertices[face]
        direction, size = unit(np.cross(b - a, c - a))
        area += size / 2
        for corner in face:
            normals[corner] += direction if corner % 2 else np.array([0.0, 0.0, size])
    return area, normals


@case(lambda draw: (draw.integers(256, size=(N, 4, 3), dtype=np.uint8),))
def pixels(image):
    grey, totals = np.empty(image.shape[:2], np.uint8), np.zeros(3, np.int64)
    wrapped = np.empty((len(image), 12), np.uint8)
    for i in range(len(image)):
        grey[i] = np.clip(image[i].astype(float) @ (0.25, 0.5, 0.25), 0, 255)
        totals += image[i].sum(axis=0).astype(np.int64)
        wrapped[i] = (image[i] * 3 - image[i].min(axis=1, keepdims=True)).ravel()
    return grey, totals, wrapped


@case(lambda draw: (draw.normal(size=N), np.linspace(-2, 2, 9)))
def histogram_by_edges(values, edges):
    counts, ranks = np.zeros(len(edges) + 1, int), np.zeros(len(values))
    for i, value in enumerate(values):
        counts[np.searchsorted(edges, value)] += 1
        ranks[i] = sum(edges < value) + max(np.cumsum(edges * value)) + np.sort(edges * value)[2]
    return counts, ranks


@case(lambda draw: (waves(draw, 70),))
def fourier(signal):
    n, spectrum = len(signal), np.zeros(len(signal), complex)
    for k in range(n):
        spectrum[k] = np.sum(signal * np.exp(-2j * np.pi * k * np.arange(n) / n))
    return spectrum


@case(lambda draw: (waves(draw, N), 20))
def mandelbrot(points, limit):
    counts = np.zeros(len(points), int)
    for i, c in enumerate(points):
        z = 0
        while abs(z) <= 2 and counts[i] < limit:
            z = z**2 + c
            counts[i] += 1
    return counts


@case(lambda draw: (waves(draw, N, 3)[:, ::-1], 0.5 - 2j))
def coherence(x, gain):
    matrix, total, out = np.zeros((3, 3), complex), 0, np.zeros((len(x), 4), complex)
    for i in range(len(x)):
        matrix += np.outer(x[i], x[i].conj())
        a, b, c = x[i]
        total += gain * a / b + np.vdot(x[i], x[i]) - complex(c.imag, np.angle(c))
        out[i, :2] = np.sqrt(a) + cmath.log(b), a**-3 + b**c + np.linalg.norm(x[i])
        out[i, 2] = np.sin(a) * np.cosh(b) if a != b and c.real > 0 else x[i].real.max()
    return matrix, total, out


@case(normal((N, 4), N))
def orders(x, y):
    total, out = 0.0, np.zeros(len(x))
    for n, (row, value) in enumerate(zip(reversed(x), y[1:]), 5):  # noqa: B905
        for j, (a, k) in enumerate(zip(reversed(row), range(10, 0, -2), strict=False), start=n):
            total += j * a * k * value
        for j in reversed(range(1, 4, 2)):
            total += row[j] * j
        for step, weight in ((0, 1), (-1, 0.5)):
            total += row[step] * weight
    for i, value in zip(range(len(y) - 1, -1, -2), y, strict=False):
        out[i] = value
    for i, value in reversed(list(enumerate(y))):
        out[i] += i * value
    return total, out


@numba.njit
def scramble(a, b, row):
    total = 0
    for value in row:
        total += value * value
    return (a * b + (a << 20)) // 3 - (a - b) % 7 + total, math.sqrt(a - 100.5), -b


@case(lambda draw: (draw.integers(1, 256, size=(N, 3), dtype=np.uint8),))
def jitted_helper(x):
    out = np.zeros((len(x), 3))
    for i in range(len(x)):
        out[i] = scramble(x[i, 0], np.int32(x[i, 1]) * 1_000_000, x[i])
    return out


@case(normal((20, 70)))
def time_steps(u):
    old, new, energies = u[0].copy(), u[0].copy(), []
    for t in range(len(u) - 1):
        energy = 0.0
        for i in numba.prange(1, u.shape[1] - 1):
            u[t + 1, i] = u[t, i - 1 : i + 2].mean()
            new[i] = 0.5 * (old[i - 1] + old[i + 1]) + t
            energy += new[i] ** 2
        old, new = new, old
        energies.append(energy)
    return old, energies


@case(lambda draw: (draw.normal(size=(12, 12)) + 9 * np.eye(12),))
def eliminate(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]


@case(normal((N, 5)))
def work_array(x):
    work, total = np.empty(5), np.zeros(5)
    for i in range(len(x)):
        work[:] = x[i]
        work -= work.max()
        before = work * 2
        np.exp(work, out=work)
        running = 0
        for j in range(3):
            running = running + work * j
        total += running + before
    return total


@case(normal((N, 3), N))
def least_squares(x, y):
    normal_matrix, right, fits = np.zeros((4, 4)), np.zeros(4), np.zeros(len(x))
    for i in np.arange(1, len(x)):
        v = np.concatenate(([1.0], x[i]))
        normal_matrix += v[:, None] @ np.append(x[i], 1)[None, :]
        right += np.einsum("a,ab->b", v, np.stack((v, v, -v, np.full_like(v, y[i]))))
        recent = slice(i - 1, i + 1)
        fits[i] = np.average(y[recent], weights=x[recent, 0] ** 2) + np.isclose(v, 1, atol=1).sum()
    return normal_matrix, right, fits


@case(normal((70, 3)))
def mean_shift(x):
    shifted, score = np.zeros_like(x), 0.0
    for i in range(len(x)):
        near = np.linalg.norm(x - x[i], axis=1) < 1
        shifted[i] = x[near].mean(axis=0) * len(x[near]) + x[near, :].size
        if divmod(i, 7)[1] not in (1, 2) and all(v < 1 for v in x[i]):
            score += sum(a * b for a, b in zip(x[i], x[0], strict=True) if a > 0)
    return shifted, score


@case(normal((40, 3)))
def lennard_jones(r, box=3.0):
    forces = np.zeros_like(r)
    energy = 0.0
    for i in range(len(r)):
        for j in range(i + 1, len(r)):
            d = r[i] - r[j]
            d -= box * np.round(d / box)
            r2 = d @ d
            if r2 < 6.25:
                inv6 = r2**-3
                energy += 4 * (inv6 * inv6 - inv6)
                f = 24 * (2 * inv6 * inv6 - inv6) / r2 * d
                forces[i] += f
                forces[j] -= f
    return energy, forces


@case(normal((N, 3), (N, 3), 3))
def boris_push(x, v, b, dt=0.01):
    for i in range(len(x)):
        t = 0.5 * dt * b
        s = 2 * t / (1 + np.dot(t, t))
        half = v[i] + np.cross(v[i], t)
        v[i] += np.cross(half, s)
        x[i] += dt * v[i]


@case(lambda draw: [draw.integers(256, size=(70, 9), dtype=np.uint8)])
def median_filter(img):
    out = img.copy()
    for i in range(1, img.shape[0] - 1):
        for j in range(1, img.shape[1] - 1):
            out[i, j] = np.median(img[i - 1 : i + 2, j - 1 : j + 2])
    return out
