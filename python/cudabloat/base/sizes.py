"""Formats a size in bytes. The script of a build step imports this, so it imports nothing."""

BINARY_UNITS = {"GiB": 1024**3, "MiB": 1024**2, "KiB": 1024}


def format_size(size: int) -> str:
    """Format a size exactly while that is short, and else to a tenth of a larger unit."""
    if abs(size) >= 10_000:
        for name, factor in BINARY_UNITS.items():
            if abs(size) >= factor:
                return f"{size / factor:,.1f} {name}"
    return f"{size:,} B"


def format_size_and_change(size: int, before: int) -> str:
    """Format a size, with its change if it has any: `1.1 MiB (+4,096 B)`."""
    change = f" ({'+' * (size > before)}{format_size(size - before)})" if size != before else ""
    return format_size(size) + change
