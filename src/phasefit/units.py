"""Formats amounts for people: 1536 bytes as "1.5 KiB", and 200 seconds as "3.33 min"."""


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
    """Return the unit that suits this long a time, as its seconds and its name."""
    return (1, "s") if seconds < 180 else (60, "min") if seconds < 3 * 3600 else (3600, "h")
