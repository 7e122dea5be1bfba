"""What the placement studies measure, whatever the transport."""

from dataclasses import asdict, dataclass
from typing import Any

METHODS = ("scatter-gather", "packed", "separate")
PAGES = ("small", "huge")


@dataclass(frozen=True)
class Case:
    study: str
    variant: str
    pieces: int
    piece_bytes: int
    offset_bytes: int = 0

    def rows(
        self, transport: str, times_s: list[float], huge_fraction: float | None = None
    ) -> list[dict[str, Any]]:
        """Return a row of the transfers table for each time."""
        common = asdict(self) | {"transport": transport, "huge_fraction": huge_fraction}
        return [common | {"repeat": index, "time_s": time} for index, time in enumerate(times_s)]


def registration(quick: bool) -> list[Case]:
    powers = (16, 21) if quick else range(14, 28)
    return [Case("registration", pages, 1, 2**power) for power in powers for pages in PAGES]


def bandwidth(quick: bool) -> list[Case]:
    powers = (16, 18) if quick else range(14, 25)
    return [Case("bandwidth", pages, 1, 2**power) for power in powers for pages in PAGES]


def offsets(quick: bool) -> list[Case]:
    """Offsets within a cache line, across one, and across the end of a small page."""
    starts = (0, 4064) if quick else (0, 1, 8, 16, 32, 48, 64, 128, 2048, 4032, 4064, 4088)
    sizes = (64,) if quick else (64, 1024)
    return [Case("offset", "small", 1, size, start) for size in sizes for start in starts]


def pieces(quick: bool) -> list[Case]:
    counts, powers = ((4, 32), (6, 10)) if quick else ((4, 16, 32), range(4, 18))
    return [
        Case("pieces", method, count, 2**power)
        for count in counts
        for power in powers
        for method in METHODS
    ]
