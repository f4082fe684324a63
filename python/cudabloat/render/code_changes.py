"""A diff of SASS for people and for programs."""

from collections.abc import Iterator

from cudabloat.analysis.code_diff import CodeDiff, KernelChange
from cudabloat.render.listings import instruction_line
from cudabloat.render.sheets import Page, Recipe, display_all
from cudabloat.table.dimensions import KERNEL
from cudabloat.units import plural

HEADER = ("kernel", "arch", "status", "offset", "instruction")

_OTHERS = {
    "same": "identical",
    "moved": "with the same instructions, apart from addresses and offsets",
    "rescheduled": "with the same instructions and other control bits",
    "added": "only in the new build",
    "removed": "only in the old build",
    "unread": "with other code that was not compared; raise --top",
}


def code_page(found: CodeDiff, heading: list[str], full_names: bool) -> Page:
    names = display_all(KERNEL, [change.kernel for change in found.changes], full_names)
    recipes = [
        Recipe(
            f"{name}, {change.arch}: -{change.count('-'):,} +{change.count('+'):,}",
            list(_lines(change)),
            "",
            is_diff=True,
        )
        for name, change in zip(names, found.changes)
    ]
    notes = [
        f"{plural(count, 'body', 'bodies')} {text}"
        for key, text in _OTHERS.items()
        if (count := found.others[key])
    ]
    complete = not any(found.others[key] for key in ("added", "removed", "unread"))
    verdict = ["No instruction has changed."] * (complete and not recipes)
    return Page(heading, [], verdict + notes, recipes)


def _lines(change: KernelChange) -> Iterator[str]:
    for number, hunk in enumerate(change.hunks):
        yield from ["  ..."] * bool(number)
        yield from (f"{sign} {instruction_line(instruction)}" for sign, instruction in hunk)


def code_rows(found: CodeDiff) -> Iterator[tuple[str, str, str, int, str]]:
    """Only the changed instructions. A spreadsheet would take `+` and `-` for a formula."""
    for change in found.changes:
        for sign, instruction in (line for hunk in change.hunks for line in hunk):
            if word := {"+": "added", "-": "removed"}.get(sign):
                yield change.kernel, change.arch, word, instruction.offset, str(instruction)


def code_document(found: CodeDiff) -> dict[str, object]:
    rows = [dict(zip(HEADER, row)) for row in code_rows(found)]
    return {"instructions": rows, **{key: found.others[key] for key in _OTHERS}}
