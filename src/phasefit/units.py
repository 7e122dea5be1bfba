"""Amounts as people read them."""


def show_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1000 - 0.5:
            return f"{size:.3g} {unit}"
        size /= 1024
    return f"{size:.3g} TiB"


def show_seconds(seconds: float) -> str:
    scale, unit = time_unit(seconds)
    return f"{seconds / scale:.3g} {unit}" if seconds < 3.5e6 else f"{seconds / scale:,.0f} {unit}"


def time_unit(seconds: float) -> tuple[int, str]:
    """The unit that suits this long a time, as (seconds in it, name)."""
    return (1, "s") if seconds < 180 else (60, "min") if seconds < 3 * 3600 else (3600, "h")


def show_byte_hours(byte_seconds: float) -> str:
    """Memory held over time."""
    return f"{show_bytes(byte_seconds / 3600)}·h"


def show_hours(seconds: float, of: str) -> str:
    """Cores or cards held over time."""
    return show_seconds(seconds).replace(" ", f" {of}·")
