"""The heading, the figures and the table of groups, as every view of a diff spells them."""

from collections.abc import Sequence
from itertools import chain

from cudabloat.base.units import format_change, format_pair, join_first
from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.output.printout import Sheet, arrow, display_labels, figure
from cudabloat.verbs.diff.result import (
    TOTALS,
    DiffRow,
    DiffSection,
    DiffSummary,
)

_MOST_MNEMONICS, _MOST_HOLDERS = 6, 2


def title(summary: DiffSummary) -> str:
    if not summary.pair:
        return arrow(*summary.names)
    old, new = (summary.short_labels[kernel] for kernel in summary.pair)
    if summary.names[0] == summary.names[1]:
        return f"{arrow(old, new)} in {summary.names[0]}"
    return f"{old} in {summary.names[0]} -> {new} in {summary.names[1]}"


def attribute_text(numbers: list[int] | None) -> str:
    """Spell the value of a launch attribute, with three numbers as the shape of a block."""
    if numbers is None:
        return "not set"
    return "x".join(map(str, numbers)) or "set"


def counts_text(counts: dict[str, int]) -> str:
    """Spell how many instructions there are of each kind."""
    return join_first([f"{count:,} {kind}" for kind, count in counts.items()], _MOST_MNEMONICS)


def heading(summary: DiffSummary) -> list[str]:
    """Return the lines that open a diff: the totals, and then the notes."""
    total = summary.total

    def describe(metric: Metric) -> str:
        old, growth = total.old[metric.name], total.change.growth(metric)
        percent = f", {growth / old:+.1%}" if old and metric.unit == "bytes" else ""
        change = f" ({format_change(growth, metric.unit)}{percent})" if growth else ""
        return old_and_new(total, metric) + change

    if summary.pair:
        # PTX has no code size.
        size = METRICS["code_size" if total.new["code_size"] else "file_size"]
        return [f"{title(summary)}: {size.name} {describe(size)}", *summary.notes]
    file_size, *others = TOTALS
    return [
        f"{title(summary)}: {describe(file_size)}",
        ", ".join(f"{metric.name} {describe(metric)}" for metric in others),
        *summary.notes,
    ]


def section_sheet(summary: DiffSummary, section: DiffSection, top: int, full_names: bool) -> Sheet:
    shown, (first, *others) = section.rows[:top], section.metrics
    columns = [
        display_labels(by, [row.labels[by.name] for row in shown], full_names, summary.short_labels)
        for by in section.by
    ]
    sheet = Sheet(
        [*(by.name for by in section.by), "part of", "status"],
        [first.name, "change", *(metric.name for metric in others)],
    )
    for row, *labels in zip(shown, *columns):
        figures = [old_and_new(row, first), growth_text(row, first)]
        figures += (old_and_new(row, metric) for metric in others)
        holders = join_first(list(row.part_of), _MOST_HOLDERS)
        sheet.rows.append([*labels, holders, row.status or "", *figures])
        sheet.causes.append(unknown_figures(row, section.metrics))
    if not any(row.part_of for row in shown):
        sheet.drop("part of")
    remarks = (
        (section.unlisted_change, "in the names, paths and compression of code that is the same"),
        (section.repeated_change, "in code that several targets have, which the total counts once"),
    )
    sheet.footer = "; ".join(
        f"{format_change(change, first.unit)} {text}" for change, text in remarks if change
    )
    return sheet.cut_from(len(section.rows))


def unknown_figures(row: DiffRow, metrics: Sequence[Metric]) -> list[str]:
    return [
        f"unknown {side} {metric.name}: {node.unknown[metric.name].cause}"
        for side, node in (("old", row.change.old), ("new", row.change.new))
        for metric in metrics
        if node and metric.name in node.unknown
    ]


def causes(sheets: Sequence[Sheet]) -> list[str]:
    """Return each distinct sentence on why a figure in these sheets is unknown."""
    return list(dict.fromkeys(cause for sheet in sheets for cause in chain(*sheet.causes)))


def old_and_new(row: DiffRow, metric: Metric) -> str:
    change, old, new = row.change, row.old[metric.name], row.new[metric.name]
    if change.old and change.new and old is not None and new is not None:
        return arrow(*format_pair(old, new, metric.unit))
    return arrow(*(figure(node, metric) for node in (change.old, change.new) if node))


def growth_text(row: DiffRow, metric: Metric) -> str:
    change = row.change
    is_unknown = any(metric.name in node.unknown for node in (change.old, change.new) if node)
    if is_unknown or not change.growth(metric):
        return ""
    return format_change(change.growth(metric), metric.unit)
