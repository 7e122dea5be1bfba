"""Splitting a block of text into fields, and fields into numbers.

One compiled pass finds the fields and converts plain integers, which nearly all of a graph file
is. Anything else is left as a span of text, for Arrow to convert if its column is wanted.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from phasefit.device.cpu import jit
from phasefit.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

COMMENT = -1  # The width of a comment line.
_NEWLINE, _TAB, _SPACE, _QUOTE, _HASH, _MINUS, _ZERO, _NINE = b'\n\t "#-09'
NUMBER = r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eEdD][+-]?[0-9]+)?"
_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_UNCLEAR = "Write numbers with one kind of decimal mark, and no thousands separator."
_SPREADSHEET_ERROR = re.compile(rb"^#(N/A|[A-Z/0]+[!?])[,;\t|]", re.MULTILINE)
_SHOWN_CHARACTERS = 60
_WORD = 8  # Bytes that are read at once, which may reach past the last line.

# Without the runtime, passing the text to a helper costs no reference counting.
_inlined = jit(forceinline=True, _nrt=False)


class Dialect(NamedTuple):
    separator: str = " "  # A space stands for any run of spaces and tabs.
    comments: str = "#%"


def line_error(number: int, text: str, problem: str) -> InputError:
    shown = text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS)
    return InputError(f"line {number} ({shown!r}): {problem}")


class Fields:
    """The fields of whole lines, numbered through the block. Line i has `widths[i]` of them."""

    def __init__(self, block: bytes, first_line: int, num_lines: int, dialect: Dialect) -> None:
        self._block, self.first_line, self._separator = block, first_line, dialect.separator
        text = _bytes(block + bytes(_WORD))
        capacity = np.count_nonzero(text - _ZERO > 9)  # Every field ends before such a byte.
        self._values = np.empty(capacity, np.int64)
        self._is_text = np.zeros(capacity, bool)
        self.starts = np.empty(num_lines, np.int64)
        self.widths = np.empty(num_lines, np.int64)
        opens_comment = np.zeros(256, bool)
        opens_comment[list(dialect.comments.encode())] = True
        outputs = self._values, self._is_text, self.starts, self.widths
        _split(text, ord(dialect.separator), opens_comment, *outputs)

    @staticmethod
    def count_lines(block: bytes) -> int:
        return int(np.count_nonzero(_bytes(block) == _NEWLINE))

    def ids(self, fields: np.ndarray, last: int | None = None) -> np.ndarray:
        """Fields as vertex ids, from 1 to `last` where that is given."""
        values, is_text = self._gather(fields)
        if is_text.any():  # NumPy and pandas write whole numbers as 1.0 or 1e+00.
            problem = "a vertex id must be a whole number below 2^63"
            reals = self._convert(fields[is_text], problem, point_may_group=not is_text.all())
            self.refuse(fields[is_text], (reals % 1 != 0) | (abs(reals) >= 2**53), problem)
            values[is_text] = reals
        if last is not None and len(values) and not 1 <= values.min() <= values.max() <= last:
            outside = (values < 1) | (values > last)
            problem = f"vertex {values[outside][0]} is outside the header's range of 1 to {last}"
            self.refuse(fields, outside, f"{problem}. This format counts vertices from 1.")
        return values

    def weights(self, fields: np.ndarray) -> np.ndarray:
        whole, is_text = self._gather(fields)
        values = whole.astype(np.float64)
        if is_text.any():
            # Where semicolons separate, "1.250" beside "980" is as likely a thousand as not.
            may_group = self._separator == ";" and not is_text.all()
            problem = "a weight must be a finite number"
            values[is_text] = self._convert(fields[is_text], problem, may_group)
        return values

    def are_letter(self, fields: np.ndarray, letter: str) -> np.ndarray:
        """Which fields are that one letter, in either case."""
        starts, ends = self._spans(fields)
        initials = _bytes(self._block).take(starts, mode="clip") | _SPACE
        return self._is_text[fields] & (ends - starts == 1) & (initials == ord(letter))

    def refuse(self, fields: np.ndarray, wrong: np.ndarray, problem: str) -> None:
        """Raise an error on the line of the first of `fields` that is `wrong`, if any is."""
        if wrong.any():
            line = int(self.starts.searchsorted(fields[wrong.argmax()], side="right")) - 1
            text = self._block.split(b"\n", line + 1)[line].decode()
            raise line_error(self.first_line + line, text, problem)

    def refuse_spreadsheet_errors(self) -> None:
        """An edge whose first cell is #N/A or #REF! would otherwise pass for a comment."""
        if found := _SPREADSHEET_ERROR.search(self._block):
            line = self.first_line + self._block.count(b"\n", 0, found.start())
            raise line_error(line, found[0].decode(), "a cell holds a spreadsheet's error")

    def _gather(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their values, and which of them are text. Most blocks have none."""
        is_text = self._is_text.take(fields) if self._is_text.any() else np.zeros(len(fields), bool)
        return self._values.take(fields), is_text

    def _spans(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        packed = self._values[fields]
        return packed >> 32, packed & 0xFFFFFFFF

    def _convert(self, fields: np.ndarray, problem: str, point_may_group: bool) -> np.ndarray:
        import pyarrow as pa

        # The block is viewed as alternate fields and gaps, so that nothing is copied to cut it.
        bounds = np.stack(self._spans(fields), axis=1).astype(np.int32).ravel()
        buffers = pa.py_buffer(bounds), pa.py_buffer(self._block)
        pieces = pa.StringArray.from_buffers(len(bounds) - 1, *buffers)
        texts = pieces.take(np.arange(0, len(bounds), 2))
        try:
            reals = texts.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            reals = self._respell(fields, texts, problem).cast(pa.float64()).to_numpy()
        else:
            if point_may_group and (grouped := _matching(texts, _THOUSANDS)).all():
                self.refuse(
                    fields, grouped, f"the point may mark decimals or thousands. {_UNCLEAR}"
                )
        self.refuse(fields, ~np.isfinite(reals), problem)
        return reals

    def _respell(self, fields: np.ndarray, texts: "pa.Array", problem: str) -> "pa.Array":
        """Numbers with decimal commas or Fortran's exponents, as Arrow reads them."""
        import pyarrow.compute as pc

        texts = pc.replace_substring(texts, "−", "-")
        self.refuse(fields, ~_matching(texts, f"^{NUMBER}$"), problem)
        commas = _matching(texts, ",")
        if commas.any():
            self.refuse(
                fields, _matching(texts, r"\."), f"other lines have decimal commas. {_UNCLEAR}"
            )
        if self._separator != ";" and np.array_equal(commas, _matching(texts, _THOUSANDS)):
            self.refuse(fields, commas, f"the comma may mark decimals or thousands. {_UNCLEAR}")
        return pc.replace_substring_regex(pc.replace_substring(texts, ",", "."), "[dD]", "e")


def _matching(texts: "pa.Array", pattern: str) -> np.ndarray:
    import pyarrow.compute as pc

    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _bytes(block: bytes) -> np.ndarray:
    return np.frombuffer(block, np.uint8)


@jit(nogil=True, _nrt=False)
def _split(
    text: np.ndarray,
    separator: int,
    opens_comment: np.ndarray,
    values: np.ndarray,
    is_text: np.ndarray,
    starts: np.ndarray,
    widths: np.ndarray,
) -> None:
    """Fill the outputs. A text field's value is its start << 32 | its end.

    Every line ends in a newline, at which every scan stops. Empty fields at its end are dropped.
    """
    spaced = separator == _SPACE
    other_blank = _SPACE if separator == _TAB else _TAB
    other_separator = _TAB if spaced else separator
    at = count = 0
    for line in range(len(widths)):
        starts[line] = filled = count
        at = _skip_blanks(text, at, other_blank)
        comment = opens_comment[text[np.uint64(at)]]
        while not comment and text[np.uint64(at)] != _NEWLINE:
            start = at
            at, value, whole = _integer(text, at)
            after = text[np.uint64(at)]
            if whole and (after == _NEWLINE) | (after == separator) | (after == other_separator):
                filled = count + 1
            elif spaced and text[start] == _HASH:
                break
            else:
                at, start, end = _field(text, start, separator, other_separator)
                stop, value, whole = _integer(text, start)
                if not whole or stop != end:
                    value = start << 32 | end
                    is_text[count] = True
                if end > start:
                    filled = count + 1
            values[np.uint64(count)] = value
            count += 1
            if text[np.uint64(at)] != _NEWLINE:
                at = _skip_blanks(text, at + 1, other_blank)
        while text[np.uint64(at)] != _NEWLINE:
            at += 1
        at += 1
        while count > filled:
            count -= 1
            is_text[count] = False
        widths[line] = COMMENT if comment else count - starts[line]


@_inlined
def _skip_blanks(text: np.ndarray, at: int, other_blank: int) -> int:
    while text[np.uint64(at)] == _SPACE or text[np.uint64(at)] == other_blank:
        at += 1
    return at


@_inlined
def _integer(text: np.ndarray, start: int) -> tuple[int, int, bool]:
    """Where the digits from `start` end, their value, and whether that is a valid int64."""
    negative = text[np.uint64(start)] == _MINUS
    first = start
    digits, value = _leading_digits(text, first)
    if negative:
        first += 1
        digits, value = _leading_digits(text, first)
    at = first + digits
    while digits == _WORD and _ZERO <= text[np.uint64(at)] <= _NINE:
        value = 10 * value + (text[np.uint64(at)] - _ZERO)
        at += 1
    whole = 0 < at - first < 19 or (at - first == 19 and _fits(text, first))
    return at, -value if negative else value, whole


@_inlined
def _leading_digits(text: np.ndarray, at: int) -> tuple[int, int]:
    """The count and value of up to eight digits, without a branch to mispredict on the count."""
    word = np.uint64(0)
    for byte in range(_WORD):
        word |= np.uint64(text[np.uint64(at + byte)]) << np.uint64(8 * byte)
    word ^= np.uint64(0x3030303030303030)
    above_nine = (word + np.uint64(0x7676767676767676) | word) & np.uint64(0x8080808080808080)
    digits = np.int64(trailing_zeros(above_nine)) >> 3  # type: ignore[call-arg]
    half = np.uint64(4 * (_WORD - digits))  # A shift by all 64 bits at once is undefined.
    word = word << half << half
    # Neighbouring digits merge into pairs, the pairs into fours, and those into one number.
    word = word * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = word * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return digits, np.int64(word * np.uint64(10000 << 32 | 1) >> np.uint64(32))


@_inlined
def _fits(text: np.ndarray, first: int) -> bool:
    """Whether 19 digits are below 2^63."""
    value = np.uint64(0)
    for at in range(first, first + 19):
        value = np.uint64(10) * value + np.uint64(text[at] - _ZERO)
    return bool(value <= np.uint64(2**63 - 1))


@_inlined
def _field(
    text: np.ndarray, start: int, separator: int, other_separator: int
) -> tuple[int, int, int]:
    """Where the field from `start` stops, and its span without quotes and blanks."""
    at, quoted = start, False
    while text[at] != _NEWLINE and (quoted or text[at] not in (separator, other_separator)):
        if text[at] == _QUOTE and text[start] == _QUOTE:
            quoted = not quoted
        at += 1
    end = at
    while start < end and _is_padding(text[start]):
        start += 1
    while start < end and _is_padding(text[end - 1]):
        end -= 1
    return at, start, end


@_inlined
def _is_padding(byte: int) -> bool:
    return byte in (_SPACE, _TAB, _QUOTE)
