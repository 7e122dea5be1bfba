"""Writes random reductions. All their values are small whole numbers, so every sum is exact."""

import random

import numpy as np

TEMPLATE = """\
import numpy as np
from phasefit import reduction

def steps(value, limit):
    for count in range(limit):
        if value <= 0:
            return count
        value -= 2
    return -1

def ordered(a, b):
    if a < b:
        return a, b
    return b, a

@reduction
def loop(x, codes, table, shift, sums, counts, lows, highs, bits, out, wide):
    total, found, widest, seen = 0.0, 0, -50, False
    for i in range({rows}):
        f, g, m, n = x[i, 0], table[0, 0], codes[i], 1
        local = np.zeros(x.shape[1], x.dtype)
{body}
        out[i] += f + g + m + n + local[m % len(local)]
    return total, found, widest, seen
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.columns = self.random.choice([1, 3, 5, 9, 17])
        self.counters = []  # Each is a valid column.
        self.names = iter(range(10**6))

    def source(self):
        body = "\n".join(self.block(2, self.random.randint(3, 6), may_break=False))
        rows = self.random.choice(["len(x)"] * 4 + ["1, len(x) - 1", "len(x) - 1, 2, -3"])
        return TEMPLATE.format(rows=rows, body=body)

    def arguments(self):
        draw = np.random.default_rng(self.random.getrandbits(32))
        rows, columns = 203, self.columns
        real = self.random.choice([np.float32, np.float64])
        x = draw.integers(-4, 5, (rows, 2 * columns)).astype(real)
        x = self.random.choice(
            [x[:, :columns].copy()] * 2 + [x[:, :columns].copy("F"), x[::-1, ::2]]
        )
        x.flags.writeable = False
        codes = draw.integers(-3, 9, rows).astype(self.random.choice([np.int32, np.int64]))
        table = draw.integers(-3, 4, (columns, columns)).astype(real)
        objects = [np.ones((columns, columns)), np.zeros(7, int), np.full(columns, 5, real)]
        objects += [np.zeros(columns, np.int32), np.zeros(3, int)]
        return [x, codes, table, 2, *objects, np.ones(rows), np.zeros((rows, columns), real)]

    def pick(self, *templates):
        """One of the templates, with a fresh random piece in each of its fields."""
        return self.random.choice(templates).format_map(self)

    def __getitem__(self, field):
        return getattr(self, field)()

    def column(self):
        if self.counters and self.random.random() < 0.75:
            return self.random.choice(self.counters)
        return self.pick("0", "-1", f"m % {self.columns}", f"n % {self.columns} - {self.columns}")

    def whole(self):
        if self.random.random() < 0.6:
            return self.pick("m", "n", "codes[i]", "shift", "3", "i % 5", *self.counters)
        return self.pick(
            *("({whole} + {whole})", "({whole} - {whole})", "({whole} * -2)", "({whole} // -3)"),
            *("({whole} % 4)", "({whole} >> 1)", "({whole} ^ 5)", "abs({whole})", "int({real})"),
            *("steps({whole}, 4)", "({whole} if {test} else {whole})", "codes[i - 1]"),
        )

    def real(self):
        if self.random.random() < 0.65:
            return self.pick(
                *("f", "g", "x[i, {column}]", "x[i][{column}]", "local[{column}]"),
                "table[{column}, {column}]",
            )
        return self.pick(
            *("({real} + {real})", "({real} - {whole})", "({real} * table[0, {column}])"),
            *("min({real}, {real})", "({real} // 2)", "({real} % 3)", "(-{real})"),
            *("({real} if {test} else 1.0)", "x[m, {column}]"),
        )

    def test(self):
        return self.pick(
            *("{real} < {real}", "{whole} >= {whole}", "{real} > 0", "{whole} % 3 == 0"),
            *("0 < {whole} <= 4", "not {whole}", "shift > 1", "(m > 0 and {test})"),
            "(i + 1 >= len(x) or x[i + 1, 0] > f)",
        )

    def block(self, depth, length, may_break):
        lines = [line for _ in range(length) for line in self.statement(depth, may_break)]
        return ["    " * depth + line if line[0] != " " else line for line in lines]

    def statement(self, depth, may_break):
        kinds = (
            ["simple"] * 5 + ["exit"] + ["if", "if", "for", "for", "while", "nest"] * (depth < 5)
        )
        kind, length = self.random.choice(kinds), self.random.randint(1, 3)
        inner = "    " * (depth + 1)
        if kind == "exit":
            leave = self.pick("continue", *["break"] * may_break)
            return [self.pick("if {test}:"), inner + leave]
        if kind == "if":
            lines = [self.pick("if {test}:"), *self.block(depth + 1, length, may_break)]
            return lines + ["else:", *self.block(depth + 1, 1, may_break)] * (length > 1)
        if kind == "while":
            name = f"w{next(self.names)}"
            head = [self.pick(name + " = {whole} % 4"), f"while {name} > 0:", f"{inner}{name} -= 1"]
            return head + self.block(depth + 1, length, True)
        if kind != "simple" and len(self.counters) < 2:
            return self.nest(depth) if kind == "nest" else self.loop(depth, length)
        return [self.simple()]

    def loop(self, depth, length):
        size, name = self.columns, f"j{next(self.names)}"
        bounds = [f"{size}", "x.shape[1]", f"{size} - 1, -1, -2", f"m % {size} + 1"]
        bounds += [f"n % {size}, {size}", *(f"{outer} + 1" for outer in self.counters)]
        self.counters.append(name)
        body = self.block(depth + 1, length, True)
        self.counters.pop()
        return [f"for {name} in range({self.random.choice(bounds)}):", *body]

    def nest(self, depth):
        """Two regular loops, of the kind that may be tiled."""
        a, b, s = (f"{stem}{next(self.names)}" for stem in "abs")
        outer, inner = "    " * (depth + 1), "    " * (depth + 2)
        lines = [f"for {a} in range({self.columns}):", f"{outer}{s} = 0.0"]
        self.counters.append(a)
        lines += [outer + self.simple()] * self.random.randint(0, 1)
        lines.append(f"{outer}for {b} in range({self.pick(str(self.columns), a + ' + 1', a)}):")
        self.counters.append(b)
        lines.append(f"{inner}{s} += {self.real()} * table[{a}, {b}]")
        lines += [inner + self.simple()] * self.random.randint(0, 1)
        self.counters[-2:] = []
        last = self.pick(f"g = max(g, {s} % 9)", f"local[{a}] = {s} % 5", f"wide[i, {a}] = {s}")
        return [*lines, outer + last]

    def simple(self):
        return self.pick(
            *("f = {real} % 7 - 3", "g = min(max({real}, -9.0), 9.0)", "m = {whole} % 11 - 4"),
            *("n = {whole} % 6", "f, g = ordered(g, f)", "local[{column}] = {real} % 5"),
            *("wide[i, {column}] = {real}", "sums[{column}, {column}] += {real} * g"),
            *("sums[{column}, {column}] -= {real}", "counts[{whole} % 7] += 1"),
            *("counts[n] = {whole} + counts[n]", "lows[0] = min(lows[0], {real})"),
            *("highs[-1] = max({whole}, highs[-1])", "bits[m % 3] ^= {whole}"),
            *("total += float({real})", "found = found + 1 - int({whole})"),
            *("widest = max(widest, {whole})", "seen = seen or {real} > 3"),
        )
