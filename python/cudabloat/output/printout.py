"""Defines the printout: the headings, tables and notes that a view makes for people.

`terminal.py` and `markdown.py` lay a printout out, and the HTML pages show its tables too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

from cudabloat.base.files import printable
from cudabloat.base.program import escape_message
from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import format_amount
from cudabloat.library.table.dimensions import HOST_SYMBOL, INLINED, KERNEL, Dimension
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import Node
from cudabloat.output.truncation import cut_column, fit_column

NO_LABEL = "(none)"
NO_SOURCE = "(no known source)"


@dataclass
class Sheet:
    """A table of text. The columns of labels come first, and then the columns of figures."""

    labels: list[str]
    """The names of the columns that are aligned to the left, and may be truncated."""
    figures: list[str]
    """The names of the columns that are aligned to the right, and always stay whole."""
    rows: list[list[str]] = field(default_factory=list)
    title: str = ""
    footer: str = ""
    causes: list[list[str]] = field(default_factory=list)
    """For each row of a diff, a sentence on each of its unknown figures."""
    prose: list[str] = field(default_factory=list)
    """The labels whose cells are sentences or source text, which are cut only at their end."""

    def drop(self, *names: str) -> None:
        """Remove the columns with these names."""
        kept = [name not in names for name in (*self.labels, *self.figures)]
        self.rows = [list(compress(row, kept)) for row in self.rows]
        self.labels = [name for name in self.labels if name not in names]
        self.figures = [name for name in self.figures if name not in names]

    def fitted_rows(self, widths: Sequence[int]) -> list[list[str]]:
        """Return the rows, with each column truncated to its width."""
        columns = (
            cut_column(cells, width) if name in self.prose else fit_column(cells, width)
            for name, cells, width in zip([*self.labels, *self.figures], zip(*self.rows), widths)
        )
        return list(map(list, zip(*columns)))

    def drop_empty(self) -> None:
        """Remove the columns in which every cell is empty."""
        columns = zip([*self.labels, *self.figures], *self.rows)
        self.drop(*(name for name, *cells in columns if cells and not any(cells)))

    def cut_from(self, count: int) -> "Sheet":
        """Say in the footer how many of `count` rows are not shown, and return the sheet."""
        if count > len(self.rows):
            more = f"and {count - len(self.rows):,} more"
            self.footer = f"{more}. {self.footer}" if self.footer else more
        return self


@dataclass
class CodeBlock:
    """Lines that are shown as they stand, such as CMake code, between a title and a remark."""

    title: str
    code: list[str]
    remark: str
    is_diff: bool = False
    """Whether each line starts with `+`, `-` or a space, by which it is coloured."""


@dataclass
class Printout:
    """What people read. Its code blocks stand between the sheets and the notes."""

    heading: list[str]
    sheets: list[Sheet]
    notes: list[str]
    code_blocks: list[CodeBlock] = field(default_factory=list)
    sections: list["Printout"] = field(default_factory=list)
    """What follows the notes."""
    folded_as: str = ""
    """If it is given, Markdown shows only this text until the reader unfolds the printout."""

    def with_sections(self) -> Iterator["Printout"]:
        """Yield the printout and all its sections, in the order in which they are read."""
        yield self
        for section in self.sections:
            yield from section.with_sections()


def escape_controls(printout: Printout) -> Printout:
    """Return a copy without control characters. A format calls this before it measures any text."""

    def escape_all(texts: list[str]) -> list[str]:
        return list(map(printable, texts))

    sheets = [
        Sheet(
            escape_all(sheet.labels),
            escape_all(sheet.figures),
            list(map(escape_all, sheet.rows)),
            printable(sheet.title),
            printable(sheet.footer),
            prose=sheet.prose,
        )
        for sheet in printout.sheets
    ]
    blocks = [
        CodeBlock(
            printable(block.title), escape_all(block.code), printable(block.remark), block.is_diff
        )
        for block in printout.code_blocks
    ]
    # A line of the heading may be a diagnostic, which goes on in indented lines.
    heading = list(map(escape_message, printout.heading))
    notes, sections = escape_all(printout.notes), list(map(escape_controls, printout.sections))
    return Printout(heading, sheets, notes, blocks, sections, printable(printout.folded_as))


def figure(node: Node, metric: Metric) -> str:
    """Format a group's value. An unknown one shows its lower bound, if it has one."""
    value = node.values[metric.name]
    if value is not None:
        return format_amount(value, metric.unit)
    if metric.name not in node.unknown:
        return ""
    least = node.known(metric.name)
    return f">= {format_amount(least, metric.unit)}" if least else "unknown"


def display_labels(
    by: Dimension, labels: Sequence[str | None], full_names: bool, among: ShortLabels | None = None
) -> list[str]:
    """Return the labels of one column as they are shown, with functions' names shortened.

    A short name differs from the others in the column. With `among`, a kernel's also differs from
    those of all other kernels of the input.
    """
    if by in (KERNEL, INLINED, HOST_SYMBOL) and not full_names:
        short = among if among and by is KERNEL else ShortLabels(labels)
        labels = [label and short[label] for label in labels]
    return [label or NO_LABEL for label in labels]


def arrow(*texts: str) -> str:
    """Join the old and the new text with an arrow, or give only one if they are equal."""
    return " -> ".join(dict.fromkeys(texts))
