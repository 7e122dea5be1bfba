"""Parses a block of lines that hold only whole numbers, as most of a graph file does.

This is much faster than Arrow's reader (see docs/graph-files.md), and takes lines of any length.
A block with a quote, a decimal mark or any other such byte is left to the general readers.
A compiled kernel does the work, except in a small file, where NumPy is done sooner.
"""

import numpy as np

from phasefit.datasets.delimited.text import Block
from phasefit.device.lazy import prefers_numpy

_NEWLINE, _SPACE, _MINUS, _ZERO, _NINE = b"\n -09"
_MAX_DIGITS = 18  # Any number of these fits in an int64.
_BYTES_PER_EDGE = 16  # About what a line of an edge list takes.


def scan(block: Block, separator: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the block's numbers and how many each line has, or None if it holds anything else."""
    bytes_so_far = len(block.data) * (1 + block.first_line / max(block.num_lines, 1))
    if prefers_numpy(int(bytes_so_far) // _BYTES_PER_EDGE):
        return _scan_with_numpy(block.data, separator.encode())
    from phasefit.datasets.delimited.integer_kernel import scan_into  # It imports numba.

    text, widths = np.frombuffer(block.data, np.uint8), np.empty(block.num_lines, np.int64)
    for dtype in np.int32, np.int64:
        values = np.empty(len(text) // 2 + 1, dtype)
        count, bits = scan_into(text, ord(separator), _MAX_DIGITS, values, widths)
        if bits <= np.iinfo(dtype).max:
            break
    return None if count < 0 else (values[:count], widths)


def _scan_with_numpy(data: bytes, separator: bytes) -> tuple[np.ndarray, np.ndarray] | None:
    if data.translate(None, b"0123456789-\n " + (b"\t" if separator == b" " else separator)):
        return None
    text = np.frombuffer(b"\n" + data, np.uint8)
    is_digit = (text >= _ZERO) & (text <= _NINE)
    after_digit, byte = is_digit[:-1], text[1:]
    signs = np.flatnonzero(byte == _MINUS)
    if after_digit[signs].any() or not is_digit[signs + 2].all():
        return None
    if separator != b" ":  # A separator comes straight after a number, and a space never does.
        if np.where(after_digit, byte == _SPACE, byte == separator[0]).any():
            return None
        data = data.replace(separator, b" ")
    starts, ends = np.flatnonzero(is_digit[1:] != after_digit).reshape(-1, 2).T
    if (ends - starts).max(initial=0) > _MAX_DIGITS:
        return None
    widths = np.diff(starts.searchsorted(np.flatnonzero(byte == _NEWLINE)), prepend=0)
    values = np.fromstring(data, np.int64, len(starts), sep=" ")
    is_narrow = abs(values).max(initial=0) < 2**31
    return values.astype(np.int32) if is_narrow else values, widths
