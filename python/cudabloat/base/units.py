"""Parses and formats sizes and counts, as people write and read them."""

import re
from fractions import Fraction
from typing import Literal

from cudabloat.base.errors import ConfigError
from cudabloat.base.lazy_regex import regex
from cudabloat.base.sizes import BINARY_UNITS, DECIMAL_UNITS, format_size

Unit = Literal["bytes", "count", "percent", "ms"]

_SUFFIXES: dict[Unit, str] = {"bytes": " B", "count": "", "percent": "%", "ms": " ms"}
_SIZE_UNITS = {**BINARY_UNITS, **DECIMAL_UNITS, "B": 1}
_FACTORS = {name.lower(): factor for name, factor in _SIZE_UNITS.items()}
_PERCENT = regex(r"([0-9]{1,30}(?:\.[0-9]{1,30})?)\s*%")
_AMOUNT = regex(r"([0-9][0-9_]{0,30})(?:\.([0-9]{1,30}))?\s*([a-z]*)", re.IGNORECASE)


def parse_amount(value: object, unit: Unit) -> int:
    """Return the whole number that `value` states, such as `"1.5 MiB"` or `168`."""
    text = str(value).strip()
    if unit == "ms":
        raise ConfigError("a time varies with the machine and its load, so no budget bounds it")
    if unit == "percent":
        return _parse_percent(text)
    if "," in text:
        raise ConfigError(
            f"'{text}' has a comma, which could mean decimals or thousands; "
            "write a point for decimals (1.5 MB) and _ between thousands (1_500_000)"
        )
    match = _AMOUNT.fullmatch(text)
    if not match:
        example = "a size, such as '40 MiB' or 4096" if unit == "bytes" else "a count, such as 168"
        raise ConfigError(f"'{text}' is not {example}")
    whole, decimals, suffix = match.groups("")
    if suffix and unit == "count":
        raise ConfigError(f"'{text}' has a unit, but this metric is a count")
    factor = _FACTORS.get(suffix.lower() or "b")
    if factor is None:
        raise ConfigError(f"'{text}' has an unknown unit; use B, kB, MB, GB, KiB, MiB or GiB")
    amount, rest = divmod(int(whole.replace("_", "") + decimals) * factor, 10 ** len(decimals))
    if rest and factor == 1:
        raise ConfigError(f"'{text}' is not a whole number")
    return int(amount)


def size_unit_of(value: object) -> str | None:
    """Return the unit in which a size is written. A percentage has none, and nor has a bare 0."""
    match = _AMOUNT.fullmatch(str(value).strip())
    if not match or match[0] == "0":
        return None
    return next((name for name in _SIZE_UNITS if name.lower() == match[3].lower()), "B")


def _parse_percent(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,3})\s*%?", text)
    if not match or int(match[1]) > 100:
        raise ConfigError(f"'{text}' is not a whole percentage up to 100, such as 50 or '50%'")
    return int(match[1])


def parse_growth(value: object, unit: Unit) -> int | Fraction:
    """Return the amount that `value` states, or the fraction if it is a percentage."""
    match = _PERCENT.fullmatch(str(value).strip()) if unit != "ms" else None
    return Fraction(match[1]) / 100 if match else parse_amount(value, unit)


def format_exact(amount: int, unit: Unit) -> str:
    return f"{amount:,}{_SUFFIXES[unit]}"


def format_amount(amount: int, unit: Unit, size_unit: str | None = None) -> str:
    """Format an amount exactly while that is short, and else in a larger unit, or `size_unit`."""
    if unit == "ms" and abs(amount) >= 1000:
        return f"{amount / 1000:,.1f} s"
    return format_size(amount, size_unit) if unit == "bytes" else format_exact(amount, unit)


def format_like(size: int, example: str) -> str:
    """Format a size in the unit of `example`, which is a size such as `100MB`."""
    match = _AMOUNT.fullmatch(example.strip())
    units = {name.lower(): name for name in (*BINARY_UNITS, *DECIMAL_UNITS)}
    if not match or not (unit := units.get(match[3].lower())):
        return format_exact(size, "bytes")
    amount = size / _FACTORS[unit.lower()]
    return f"{amount:,.{1 if amount >= 100 else 2 if amount >= 1 else 3}f} {unit}"


def format_for_option(size: int) -> str:
    """Spell a size exactly and without a space, in the unit that it is roundest in: `100MB`."""
    spellings = []
    for name, factor in (DECIMAL_UNITS | BINARY_UNITS).items():
        hundredths, rest = divmod(size * 100, factor)
        if size >= factor and not rest:
            number = f"{hundredths // 100}.{hundredths % 100:02}".rstrip("0").rstrip(".")
            spellings.append(number + name)
    return min(spellings, key=len, default=f"{size}B")


def format_duration(nanoseconds: float) -> str:
    """Format a time to four digits, such as `1.051 ms` and `489.0 us`."""
    rounded = float(f"{nanoseconds:.4g}")
    for name, factor in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if (amount := rounded / factor) >= 1:
            return f"{amount:,.{3 if amount < 10 else 2 if amount < 100 else 1}f} {name}"
    return f"{nanoseconds:.0f} ns"


def format_change(amount: int, unit: Unit, size_unit: str | None = None) -> str:
    return f"{'+' * (amount > 0)}{format_amount(amount, unit, size_unit)}"


def format_pair(
    first: int, second: int, unit: Unit, size_unit: str | None = None
) -> tuple[str, str]:
    """Format two figures to compare, so that they print the same only if they are the same."""
    short = format_amount(first, unit, size_unit), format_amount(second, unit, size_unit)
    if short[0] == short[1] and first != second:
        return format_exact(first, unit), format_exact(second, unit)
    return short


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def apportion(total: int, weights: list[int]) -> list[int]:
    """Divide `total` into whole shares in proportion to `weights`, which add up to it exactly."""
    whole = sum(weights)
    if not whole:
        return apportion(total, [1] * len(weights)) if weights else []
    shares, running, given = [], 0, 0
    for weight in weights:
        running += weight
        shares.append(running * total // whole - given)
        given += shares[-1]
    return shares


def join_first(items: list[str], most: int) -> str:
    """Join the first `most` of `items` with commas, and count the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
