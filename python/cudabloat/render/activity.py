"""The columns that show what ran at a line."""

from collections.abc import Sequence
from dataclasses import fields

from cudabloat.explanation.record import Activity
from cudabloat.files import printable
from cudabloat.render.sheets import Sheet
from cudabloat.units import format_duration, plural

ACTIVITY_COLUMNS = tuple(one.name for one in fields(Activity))

_FIGURES = ["samples", "stall", "executed", "spills run", "bank conflicts", "uncoalesced"]
_LONGEST_TEXT = 200


def activity_sheet(
    labels: list[str], rows: Sequence[tuple[list[str], Activity]], total: Activity
) -> Sheet:
    """Return a sheet with a row for each pair, and without the columns that would be empty."""
    sheet = Sheet(labels, list(_FIGURES))
    for names, one in rows:
        figures = share_of_samples(one, total), one.stall or "", count(one.executed)
        faults = (
            count(one.executed_spills or None),
            *map(_excess, (one.bank_conflicts, one.uncoalesced)),
        )
        sheet.rows.append([*names, *figures, *faults])
    columns = zip([*sheet.labels, *sheet.figures], *sheet.rows)
    sheet.drop(*(name for name, *cells in columns if cells and not any(cells)))
    return sheet


def share_of_samples(part: Activity, total: Activity) -> str:
    return f"{(part.samples or 0) / total.samples:.1%}" if total.samples else ""


def count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def launches_and_time(launches: int, duration: int | None) -> str:
    time = "" if duration is None else f" in {format_duration(duration)}"
    return plural(launches, "launch", "launches") + time


def stripped(text: str | None) -> str | None:
    return text and " ".join(text.split())


def shown_text(text: str | None) -> str:
    return printable((stripped(text) or "")[:_LONGEST_TEXT])


def _excess(factor: float | None) -> str:
    return f"{factor:.1f}x" if factor and round(factor, 1) > 1 else ""
