"""Tables for people, before they take the form of terminal output or of Markdown."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

from cudabloat.files import printable
from cudabloat.names import short_name
from cudabloat.table.dimensions import KERNEL, Dimension
from cudabloat.table.metrics import Metric
from cudabloat.table.query import Node
from cudabloat.units import format_amount

NO_LABEL = "(none)"

_ROOM = 50
_SCOPE = re.compile(r"(?:\b\w+|\(anonymous namespace\))::")


@dataclass
class Sheet:
    """The columns of labels come first, and those of figures after them."""

    labels: list[str]
    figures: list[str]
    rows: list[list[str]] = field(default_factory=list)
    title: str = ""
    footer: str = ""

    def drop(self, *names: str) -> None:
        """Remove the columns that have nothing to say."""
        kept = [name not in names for name in (*self.labels, *self.figures)]
        self.rows = [list(compress(row, kept)) for row in self.rows]
        self.labels = [name for name in self.labels if name not in names]
        self.figures = [name for name in self.figures if name not in names]

    def cut_from(self, count: int) -> "Sheet":
        """Say in the footer that the rows are only the first of `count`."""
        if count > len(self.rows):
            more = f"and {count - len(self.rows):,} more"
            self.footer = f"{more}. {self.footer}" if self.footer else more
        return self


@dataclass
class Recipe:
    title: str
    code: list[str]
    remark: str
    is_diff: bool = False


@dataclass
class Printout:
    """What people read, in a terminal or as Markdown."""

    heading: list[str]
    sheets: list[Sheet]
    notes: list[str]
    recipes: list[Recipe] = field(default_factory=list)


def figure(node: Node, metric: Metric) -> str:
    value = node.values[metric.name]
    if value is not None:
        return format_amount(value, metric.unit)
    if metric.name not in node.unknown:
        return ""
    least = node.known(metric.name)
    return f">= {format_amount(least, metric.unit)}" if least else "unknown"


def display(by: Dimension, label: str | None, full_names: bool) -> str:
    if label is None:
        return NO_LABEL
    if by is KERNEL and not full_names:
        label = short_name(label)
        if len(label) > _ROOM:
            # Instantiations differ in their arguments, whose namespaces would fill the column.
            name, bracket, arguments = label.partition("<")
            label = name + bracket + _SCOPE.sub("", arguments)
    return printable(label)


def display_all(by: Dimension, labels: Sequence[str | None], full_names: bool) -> list[str]:
    """Short names, except where overloads would then look the same."""
    short = {label: display(by, label, full_names) for label in labels}
    uses = Counter(short.values())
    return [
        short[label] if uses[short[label]] == 1 else display(by, label, True) for label in labels
    ]


def tree_sheet(
    total: Node,
    by: Sequence[Dimension],
    metrics: Sequence[Metric],
    top: int | None,
    full_names: bool,
) -> Sheet:
    """An indented tree, with the `top` largest of each level."""
    sheet = Sheet([" / ".join(one.name for one in by)], [metric.name for metric in metrics])

    def add(parent: Node, depth: int) -> None:
        shown, indent = parent.children[:top], "  " * depth
        for label, node in zip(display_all(by[depth], [n.label for n in shown], full_names), shown):
            sheet.rows.append([indent + label, *(figure(node, metric) for metric in metrics)])
            if node.children:
                add(node, depth + 1)
        if rest := len(parent.children) - len(shown):
            sheet.rows.append([f"{indent}({rest:,} more)", *[""] * len(metrics)])

    if by:
        add(total, 0)
    sheet.rows.append(["total", *(figure(total, metric) for metric in metrics)])
    return sheet
