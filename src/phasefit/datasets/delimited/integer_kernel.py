"""The compiled loop behind `integers.scan`. It parses eight digits at once in a word (SWAR)."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from phasefit.device.cpu import jit

_NEWLINE, _TAB, _SPACE, _MINUS, _ZERO, _NINE = b"\n\t -09"
_WORD = 8  # Bytes that are read at once.


@jit(nogil=True, _nrt=False)
def scan_into(
    text: np.ndarray, separator: int, max_digits: int, values: np.ndarray, widths: np.ndarray
) -> tuple[int, int]:
    """Write the text's numbers to `values`, and how many each line has to `widths`.

    Returns the count of numbers, or -1 if the text holds anything else, and the bitwise or of their
    magnitudes, which tells whether they fit the type of `values`.
    """
    at = count = bits = 0
    for line in range(len(widths)):
        first, sign = count, 1
        while True:
            digits, value = _leading_digits(text, at)
            at += digits
            while digits >= _WORD and _ZERO <= text[np.uint64(at)] <= _NINE:
                value = 10 * value + (text[np.uint64(at)] - _ZERO)
                at, digits = at + 1, digits + 1
                if digits > max_digits:
                    return -1, 0
            values[np.uint64(count)] = sign * value
            count, bits = count + (digits > 0), bits | value
            byte = text[np.uint64(at)]
            at += 1
            sign = 1
            if byte == _NEWLINE:
                break
            if (byte == separator) & (digits > 0):
                continue
            is_blank = byte == _SPACE or (byte == _TAB and separator == _SPACE)
            if byte == _MINUS and not digits and _ZERO <= text[at] <= _NINE:
                sign = -1
            elif not is_blank or (digits and separator != _SPACE):
                return -1, 0
        widths[line] = count - first
        if bits >> 8 * values.itemsize - 1:  # `values` is too narrow, so the caller tries again.
            break
    return count, bits


@jit(forceinline=True, _nrt=False)
def _leading_digits(text: np.ndarray, at: int) -> tuple[int, int]:
    """Return the count and the value of up to eight digits, without a branch on the count."""
    word = np.uint64(0)
    if at + _WORD <= len(text):
        for byte in range(_WORD):  # This compiles to one load.
            word |= np.uint64(text[np.uint64(at + byte)]) << np.uint64(8 * byte)
    else:
        for byte in range(len(text) - at):
            word |= np.uint64(text[at + byte]) << np.uint64(8 * byte)
    word ^= np.uint64(0x3030303030303030)  # A digit's byte becomes its value, from 0 to 9.
    above_nine = (word + np.uint64(0x7676767676767676) | word) & np.uint64(0x8080808080808080)
    digits = np.int64(trailing_zeros(above_nine)) >> 3  # type: ignore[call-arg]
    half = np.uint64(4 * (_WORD - digits))  # A shift by all 64 bits at once is undefined.
    word = word << half << half
    # Neighbouring digits merge into pairs, the pairs into fours, and those into one number.
    word = word * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = word * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return digits, np.int64(word * np.uint64(10000 << 32 | 1) >> np.uint64(32))
