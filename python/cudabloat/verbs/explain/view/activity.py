"""Formats a profile's counts by source line, for `explain --profile` and `profile --by line`."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Protocol, TypeVar

from cudabloat.base.units import format_amount, format_duration, plural
from cudabloat.output.printout import Sheet
from cudabloat.verbs.explain.result import Activity

ACTIVITY_COLUMNS = tuple(field.name for field in fields(Activity))

_FIGURES = ["samples", "stall", "executed", "spills run", "bank conflicts", "uncoalesced"]
_LONGEST_TEXT = 200


class _HasActivity(Protocol):
    @property
    def activity(self) -> Activity | None: ...


_AnyLine = TypeVar("_AnyLine", bound=_HasActivity)


def lines_to_show(lines: Sequence[_AnyLine], most: int) -> list[_AnyLine]:
    """Return the first `most` lines, and up to as many more that have slow accesses.

    The samples of a slow access lie at the line that waits for it, so its own line may rank low.
    """
    slow = [line for line in lines[most:] if line.activity and any(_excesses(line.activity))]
    return [*lines[:most], *slow[:most]]


def activity_sheet(rows: Sequence[tuple[str, str | None, Activity]], total: Activity) -> Sheet:
    """Return a sheet of labels, texts and figures, without the columns that would be empty."""
    sheet = Sheet(["line", "text"], list(_FIGURES), prose=["text"])
    for label, text, activity in rows:
        stall = f"{activity.stall} {activity.stall_percent:.0f}%" if activity.stall else ""
        counts = map(count_cell, (activity.executed, activity.executed_spills or None))
        samples = share_of_samples(activity, total)
        sheet.rows.append([label, text_cell(text), samples, stall, *counts, *_excesses(activity)])
    sheet.drop_empty()
    return sheet


def share_of_samples(part: Activity, total: Activity) -> str:
    return f"{(part.samples or 0) / total.samples:.1%}" if total.samples else ""


def count_cell(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def text_cell(text: str | None) -> str:
    return (collapse_spaces(text) or "")[:_LONGEST_TEXT]


def collapse_spaces(text: str | None) -> str | None:
    return text and " ".join(text.split())


def launches_and_time(launches: int, duration: int | None) -> str:
    time = "" if duration is None else f" in {format_duration(duration)}"
    return plural(launches, "launch", "launches") + time


def _excesses(activity: Activity) -> list[str]:
    """Return the cells of the bank conflicts and the uncoalesced accesses. A clean one is empty."""
    factors = activity.bank_conflicts, activity.uncoalesced
    return [f"{factor:.1f}x" if factor and round(factor, 1) > 1 else "" for factor in factors]


def bytes_cell(amount: int | None) -> str:
    return "unknown" if amount is None else format_amount(amount, "bytes")
