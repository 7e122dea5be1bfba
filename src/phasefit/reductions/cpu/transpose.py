"""Transposes a block of rows with shuffles, where LLVM left alone would gather."""

from phasefit.translate.llvm.code import Code, Value, constant

# Narrower rows than this are loaded whole, and each column picked out by one wide shuffle.
_NARROW = 8


def transpose(
    code: Code, source: Value, target: Value, element: str, shape: tuple[int, int], lanes: int
) -> None:
    """Copy `shape` rows and columns in C order to column order, `lanes` rows at a time."""
    rows, columns = shape
    with code.count(0, rows, lanes) as first:
        corner = code.at(source, code.op("mul", first, columns), element)

        def put(column: Value, values: Value) -> None:
            code.store(
                values,
                code.at(target, code.op("add", code.op("mul", column, rows), first), element),
            )

        if columns < _NARROW:
            whole = code.load(corner, element, lanes * columns)
            for number in range(columns):
                put(
                    constant(number),
                    code.shuffle(whole, whole, range(number, whole.lanes, columns)),
                )
        else:
            width = _tile_width(lanes, columns)
            with code.count(0, columns, width) as start:
                # The last tile overlaps the one before, so as not to read past the rows.
                start = code.intrinsic("smin", start, columns - width)
                tile = code.at(corner, start, element)
                parts = [
                    code.load(code.at(tile, n * columns, element), element, width)
                    for n in range(lanes)
                ]
                for number, values in enumerate(_columns(code, parts)):
                    put(code.op("add", start, number), values)


def transpose_back(
    code: Code, source: Value, target: Value, element: str, shape: tuple[int, int], lanes: int
) -> None:
    """The inverse of `transpose`: copy from column order to `shape` rows and columns in C order."""
    rows, columns = shape
    with code.count(0, rows, lanes) as first:
        corner = code.at(target, code.op("mul", first, columns), element)

        def get(column: Value) -> Value:
            place = code.op("add", code.op("mul", column, rows), first)
            return code.load(code.at(source, place, element), element, lanes)

        if columns < _NARROW:
            count = 1 << (columns - 1).bit_length()  # `join` needs a power of two.
            whole = code.join([get(constant(min(n, columns - 1))) for n in range(count)])
            picks = [column * lanes + row for row in range(lanes) for column in range(columns)]
            code.store(code.shuffle(whole, whole, picks), corner)
        else:
            width = _tile_width(lanes, columns)
            with code.count(0, columns, width) as start:
                start = code.intrinsic("smin", start, columns - width)
                tile = code.at(corner, start, element)
                parts = _rows(code, [get(code.op("add", start, n)) for n in range(width)])
                for number, values in enumerate(parts):
                    code.store(values, code.at(tile, number * columns, element))


def _tile_width(lanes: int, columns: int) -> int:
    return min(lanes, 1 << (columns.bit_length() - 1), 16)


def _rows(code: Code, columns: list[Value]) -> list[Value]:
    """The inverse of `_columns`. Each round interleaves the first half with the second."""
    lanes, width = columns[0].lanes, len(columns)
    order = [n // 2 + n % 2 * lanes for n in range(2 * lanes)]
    for _ in range(width.bit_length() - 1):
        pairs = zip(columns[: width // 2], columns[width // 2 :], strict=True)
        columns = [
            code.shuffle(a, b, half) for a, b in pairs for half in (order[:lanes], order[lanes:])
        ]
    return [row for vector in columns for row in code.split(vector, width)]


def _columns(code: Code, rows: list[Value]) -> list[Value]:
    """Each round parts even elements from odd; after log2(width) of them, columns remain."""
    lanes, width = len(rows), rows[0].lanes
    group = lanes // width
    vectors = [code.join(rows[start : start + group]) for start in range(0, lanes, group)]
    for _ in range(width.bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [code.shuffle(a, b, range(odd, 2 * lanes, 2)) for odd in (0, 1) for a, b in pairs]
    return vectors
