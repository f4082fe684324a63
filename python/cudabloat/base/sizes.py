"""Formats a size in bytes. The script of a build step imports this, so it imports nothing."""

BINARY_UNITS = {"GiB": 1024**3, "MiB": 1024**2, "KiB": 1024}
DECIMAL_UNITS = {"GB": 1000**3, "MB": 1000**2, "kB": 1000}


def format_size(size: int, unit: str | None = None) -> str:
    """Format a size exactly while that is short, and else to a tenth of a larger unit.

    With a `unit`, such as the one in which a budget is written, use that one.
    """
    if unit:
        return _format_in(size, unit)
    if abs(size) >= 10_000:
        for name, factor in BINARY_UNITS.items():
            if abs(size) >= factor:
                return f"{size / factor:,.1f} {name}"
    return f"{size:,} B"


def _format_in(size: int, unit: str) -> str:
    """Format a size to four digits, and in a smaller unit only if it would round to nothing."""
    factors = BINARY_UNITS if unit in BINARY_UNITS else DECIMAL_UNITS
    for name, factor in factors.items():
        amount = size / factor
        if factor <= factors.get(unit, 1) and (abs(amount) >= 0.01 or not size):
            decimals = 1 if abs(amount) >= 100 else 2 if abs(amount) >= 10 else 3
            return f"{amount:,.{decimals}f}".rstrip("0").rstrip(".") + f" {name}"
    return f"{size:,} B"


def common_unit(sizes: list[int], unit: str | None) -> str | None:
    """Return the `unit` with which `format_size` gives all the sizes of a list in one unit."""
    factors = BINARY_UNITS | DECIMAL_UNITS
    units = {format_size(size, unit).rpartition(" ")[2] for size in sizes if size}
    if not unit and len(units) < 2:
        return None
    return min(units, key=lambda name: factors.get(name, 1), default=unit)


def format_size_and_change(size: int, before: int) -> str:
    """Format a size, with its change if it has any: `1.1 MiB (+4,096 B)`."""
    change = f" ({'+' * (size > before)}{format_size(size - before)})" if size != before else ""
    return format_size(size) + change
